//! Retained messages.

use std::collections::HashSet;

use super::*;

/// What a new subscriber is sent. It takes several ids to visit every shard.
#[track_caller]
fn assert_retained(broker: &Broker, filter: &str, expected: &[&str]) {
    for id in ["r1", "r2", "r3", "r4", "r5", "r6"] {
        let mut client = broker.client(id).subscribed(filter, 1).subscribed(id, 1);
        let mut replayed = Vec::from_iter(expected.iter().map(|_| client.receive()));
        replayed.sort_by(|a, b| a.payload.cmp(&b.payload));
        assert_eq!(Vec::from_iter(replayed.iter().map(Message::text)), expected);
        assert!(replayed.iter().all(|message| message.retain));
        client.publish(qos1(id, "end"));
        client.expect(&["end"]);
    }
}

/// MQTT-3.3.1-5 to MQTT-3.3.1-9
#[test]
fn the_last_retained_message_is_kept_until_an_empty_one_clears_it() {
    with_brokers("", |broker| {
        let mut publisher = broker.client("p");
        publisher.publish(Message::new("t/a", "a").retained());
        publisher
            .publish_all([("t/b", "old"), ("t/b", "b"), ("t", "c")].map(|(topic, text)| qos1(topic, text).retained()));
        publisher.publish_all([qos1("t/b", "passing"), qos1("t/b", "")]);
        assert_retained(broker, "t/#", &["a", "b", "c"]);
        assert_retained(broker, "+/b", &["b"]);

        let mut live = broker.client("live").subscribed("t/b", NO_RETAINED);
        publisher.publish(qos1("t/b", "").retained());
        live.expect(&[""]);
        assert_retained(broker, "t/+", &["a"]);
    });
}

#[test]
fn suback_comes_first_and_the_replay_has_the_subscriptions_qos_and_identifier() {
    with_brokers("", |broker| {
        broker.client("p").publish(Message::new("t", "x").qos(2).retained());
        for level in LEVELS {
            let mut client = Connect::new("s").level(level).to(broker);
            let id = client.send_subscribe(&[("t", 1)], vec![SubscriptionId(5)]);
            assert_eq!(client.next(), Packet::SubAck(id, vec![1]));
            let properties = if level == 5 { vec![SubscriptionId(5)] } else { vec![] };
            assert_eq!(Message { id: 0, ..client.receive() }, Message { properties, ..qos1("t", "x").retained() });
        }
    });
}

/// MQTT-3.3.1-9 to MQTT-3.3.1-11, MQTT-3.8.4-4
#[test]
fn retain_handling_decides_when_there_is_a_replay() {
    with_brokers("", |broker| {
        broker.client("p").publish(qos1("t", "kept").retained());
        for (handling, replays) in [(0, [true, true]), (RETAINED_IF_NEW, [true, false]), (NO_RETAINED, [false, false])]
        {
            let mut client = broker.client("s");
            for replay in replays {
                client.subscribe("t", handling);
                if replay {
                    client.expect(&["kept"]);
                }
                client.publish(qos1("t", "live"));
                client.expect(&["live"]);
            }
        }
    });
}

/// MQTT-3.3.1-12, MQTT-3.3.1-13
#[test]
fn a_live_message_keeps_its_retain_flag_only_on_request() {
    with_brokers("", |broker| {
        let mut plain = broker.client("plain").subscribed("t", 0);
        let mut asking = broker.client("asking").subscribed("t", RETAIN_AS_PUBLISHED);
        broker.client("p").publish_all([qos1("t", "x").retained(), qos1("t", "y")]);
        assert_eq!([plain.receive().retain, asking.receive().retain, asking.receive().retain], [false, true, false]);
    });
}

/// MQTT-3.8.3-3
#[test]
fn no_local_also_hides_a_clients_own_retained_messages() {
    with_brokers("", |broker| {
        let mut client = broker.client("a");
        client.publish(qos1("t", "own").retained());
        client.subscribe("t", NO_LOCAL);
        broker.client("b").publish(qos1("t", "theirs"));
        client.expect(&["theirs"]);
    });
}

/// MQTT-3.3.2-5, MQTT-3.3.2-6
#[test]
fn a_retained_message_counts_down_and_expires() {
    with_brokers("", |broker| {
        let start = Instant::now();
        let messages = [("t/short", 1), ("t/long", 1000)];
        broker
            .client("p")
            .publish_all(messages.map(|(topic, life)| qos1(topic, topic).retained().with(MessageExpiry(life))));
        outlast(1);
        assert_retained(broker, "t/#", &["t/long"]);
        let waited = 1000 - seconds_left(&broker.client("s").subscribed("t/long", 0).receive());
        assert!((2..=start.elapsed().as_secs() + 1).contains(&waited.into()), "{waited}");
    });
}

#[test]
fn racing_writers_leave_every_shard_and_subscriber_with_the_same_value() {
    with_brokers("", |broker| {
        let watchers = ["w1", "w2", "w3", "w4"].map(|id| broker.client(id).subscribed("t", 0));
        thread::scope(|scope| {
            for id in ["p1", "p2", "p3", "p4"] {
                scope.spawn(move || broker.client(id).publish_all((0..100).map(|_| qos1("t", id).retained())));
            }
        });
        let seen = watchers.map(|mut watcher| Vec::from_iter((0..400).map(|_| watcher.receive().text().to_owned())));
        assert!(seen.iter().all(|other| *other == seen[0]));
        assert_retained(broker, "t", &[&seen[0][399]]);
    });
}

#[test]
fn a_device_list_of_megabytes_is_kept_and_one_over_the_limit_is_explained() {
    with_brokers("limits.max_packet_size = '4 MiB'", |broker| {
        let list = "d".repeat(3_000_000);
        let mut bridge = broker.client("zigbee");
        bridge.publish(qos1("devices", &list).retained());
        assert!(broker.client("s").subscribed("devices", 1).receive().text() == list);

        let too_large = Message { id: 1, ..qos1("devices", list.repeat(2)).retained() }.encode(true);
        bridge.send(&too_large[..100]);
        bridge.expect_disconnect(0x95);
        broker.wait_for_log_with(&["zigbee", &too_large.len().to_string(), "max_packet_size"]);
    });
}

#[test]
#[ignore = "long: it moves much data"]
fn a_hundred_thousand_retained_messages_reach_a_slow_reader_outside_its_queue_limit() {
    with_brokers("limits.max_queued_bytes_per_client = '256 KiB'", |broker| {
        let mut publisher = broker.client("p");
        publisher
            .publish_all((0..100_000).map(|count| qos1(&format!("t/{}/{count}", count % 100), [7; 100]).retained()));
        let subscribers = [0, 1].map(|qos| broker.client(&format!("s{qos}")).subscribed("t/#", qos));
        // The second is not read at all until the first has everything.
        for mut subscriber in subscribers {
            let topics: HashSet<_> = (0..100_000).map(|_| subscriber.receive().topic).collect();
            assert_eq!(topics.len(), 100_000);
            subscriber.expect_nothing();
        }
    });
}

#[test]
fn a_slow_replay_never_follows_a_newer_value_with_an_older_one() {
    with_brokers("", |broker| {
        let values = |value| (0..300).map(move |count| qos1(&format!("t/{count}"), value).retained());
        let mut publisher = broker.client("p");
        publisher.publish_all(values("old"));
        let mut subscriber = Connect::new("s").with(ReceiveMaximum(1)).to(broker).subscribed("t/#", 1);
        publisher.publish_all(values("new"));
        let mut renewed = HashSet::new();
        while renewed.len() < 300 {
            let message = subscriber.receive();
            assert!(!renewed.contains(&message.topic), "{message:?}");
            renewed.extend((message.text() == "new").then_some(message.topic));
        }
        subscriber.expect_nothing();
    });
}
