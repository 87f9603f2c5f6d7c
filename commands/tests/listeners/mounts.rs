//! A mount point keeps a listener's clients under one prefix, which they never see.

use super::*;

fn settings() -> String {
    listener("all", "") + &listener("site", "mount_point = 'site/'")
}

#[test]
fn publishes_filters_retained_messages_and_wills_are_all_mounted() {
    for (store, level) in [("", 4), ("", 5), ("persistence.enabled = true\n", 5)] {
        with_brokers(&format!("{store}{}", settings()), |broker| {
            let mut outside = broker.enter("all", &Connect::new("outside")).subscribed("site/up/#", 1);
            outside.publish(news("site/kept").retained());
            outside.publish(news("secret").retained());
            let connect = Connect::new("inside").level(level).persistent().will(news("up/will"));
            let mut inside = broker.enter("site", &connect).subscribed("+", 1);
            assert_eq!(inside.receive().topic, "kept");

            outside.publish_all(["secret", "site/", "site/live"].map(news));
            assert_eq!(inside.receive().topic, "live");
            inside.unsubscribe(&["+"]);
            inside.subscribe("end", 1);
            outside.publish_all(["site/live", "site/end"].map(news));
            assert_eq!(inside.receive().topic, "end");
            inside.publish(news("up/news"));
            drop(inside);

            assert_eq!([(); 2].map(|()| outside.receive().topic), ["site/up/news", "site/up/will"]);
        });
    }
}

#[test]
fn aliases_and_shared_subscriptions_work_under_a_mount_point() {
    with_brokers(&settings(), |broker| {
        let connect = Connect::new("worker").with(TopicAliasMaximum(4));
        let mut worker = broker.enter("site", &connect).subscribed("$share/g/jobs", 1);
        let mut sender = broker.enter("site", &Connect::new("sender"));

        sender.publish_all(["jobs", ""].map(|topic| news(topic).with(TopicAlias(1))));

        assert_eq!([(); 2].map(|()| worker.receive().topic), ["jobs", ""]);
        assert_eq!(worker.subscribe("$share/g/$history/1h/jobs", 1), 0x8F);
    });
}

#[test]
fn a_session_from_another_listener_shows_nothing_outside_the_mount_point() {
    with_brokers(&settings(), |broker| {
        let connect = Connect::new("roamer").persistent();
        broker.enter("all", &connect).subscribed("#", 1).disconnect();
        let mut publisher = broker.enter("all", &Connect::new("publisher"));
        publisher.publish_all(["secret", "site/queued"].map(news));

        let mut roamer = broker.enter("site", &connect);
        publisher.publish_all(["secret", "site/live"].map(news));

        assert_eq!([(); 2].map(|()| roamer.receive().topic), ["queued", "live"]);
        assert_eq!(
            broker.ctl_json(&["status"])["dropped"]["forbidden"],
            1,
            "what waited for it is not lost in silence"
        );
    });
}

#[test]
fn a_message_to_the_prefix_itself_is_neither_sent_nor_counted_as_dropped() {
    with_brokers(&settings(), |broker| {
        let mut inside = broker.enter("site", &Connect::new("inside")).subscribed("#", 1);

        broker.enter("all", &Connect::new("outside")).publish_all(["site", "site/", "site/door"].map(news));

        assert_eq!(inside.receive().topic, "door");
        assert_eq!(broker.ctl_json(&["status"])["dropped"]["forbidden"].as_u64().unwrap_or(0), 0);
    });
}

#[test]
fn a_topic_that_the_mount_point_makes_too_long_is_refused() {
    let (broker, topic) = (Broker::start(&settings(), 1), "t".repeat(65_535));
    let message = Message::new(&topic, "").qos(1);
    let mut client = broker.enter("site", &Connect::new("a"));

    assert_eq!([client.try_publish(message.clone()), client.subscribe(&topic, 0)], [0x90, 0x8F]);
    assert_eq!(broker.answer("site", &Connect::new("b").will(message)), 0x90);
}
