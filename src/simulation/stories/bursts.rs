//! QoS 0 messages that arrive together are each treated as if they had come alone.

use super::*;
use crate::simulation::wire::{NO_LOCAL, frame};

const PACKET_TOO_LARGE: u8 = 0x95;

/// Topics and payloads, written at once.
fn send_together(world: &mut World, connection: Connection, level: u8, messages: &[(&str, &str)]) {
    let packets = messages.iter().flat_map(|&(topic, text)| Publish::new(topic, text, 0).encode(level));
    world[connection].write(&Vec::from_iter(packets));
    world.settle();
}

#[test]
fn each_subscriber_gets_them_in_its_own_form() {
    let long = "x".repeat(200);
    let messages = [("t/a", "1"), ("t/a", &long), ("t/a", ""), ("t/b", "4"), ("t/ü", "5"), ("t/a", "6")];
    let texts = messages.map(|(_, text)| text);
    for (mut world, level) in [4, 5].into_iter().flat_map(|level| worlds(&[]).map(move |world| (world, level))) {
        let [new, old, aliased, small, numbered] = [
            world.client_on(0, "new"),
            Connect { level: 4, ..world.client_on(0, "old") },
            Connect { aliases: 2, ..world.client_on(0, "aliased") },
            Connect { max_packet_size: Some(150), ..world.client_on(0, "small") },
            world.client_on(0, "numbered"),
        ]
        .map(|connect| world.subscriber(connect, "t/+", 1));
        world[numbered].subscribe("t/+", 0, 7);
        let publisher = world.connect(Connect { level, ..world.client_on(0, "publisher") });

        send_together(&mut world, publisher, level, &messages);

        for subscriber in [new, old, aliased] {
            let received = world.received(subscriber);
            assert_eq!(Vec::from_iter(received.iter().map(|it| (&*it.topic, it.text()))), messages);
        }
        assert_eq!(world.texts(small), Vec::from_iter(texts.into_iter().filter(|&text| text != long)));
        assert_eq!(Vec::from_iter(world.received(numbered).into_iter().map(|it| it.subscription_ids)), [[7]; 6]);
    }
}

#[test]
fn those_that_wait_or_cross_to_another_shard_keep_their_own_payloads() {
    for mut world in worlds(&["limits.queue_qos0_messages=true"]) {
        let away = world.subscriber(Connect::new("away").persistent(), "t", 0);
        world.cut(away);
        let others = [0, 1, 2, 3].map(|number| world.subscriber(Connect::new(format!("other-{number}")), "t", 0));
        let publisher = world.subscriber(Connect::new("publisher"), "u", 0);
        world.subscribe(publisher, "t", NO_LOCAL);
        let texts = ["a", "b", "c"].map(|letter| letter.repeat(3000));

        send_together(&mut world, publisher, 5, &texts.each_ref().map(|text| ("t", &**text)));

        let (back, _) = world.attempt(Connect::new("away").persistent());
        for subscriber in others.into_iter().chain([back]) {
            assert_eq!(world.texts(subscriber), texts);
        }
        assert_eq!(world.texts(publisher), NOTHING);
    }
}

#[test]
fn a_refused_one_is_left_out_and_all_are_counted() {
    let acl = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&acl, "topic read #\ntopic write open/#\n").unwrap();
    for mut world in worlds(&[&format!("auth.acl_file={}", acl.path().display())]) {
        let watcher = world.subscriber(Connect::new("watcher"), "+/heard", 0);
        let publisher = world.connect(Connect::new("publisher"));
        let packets_before = world.count(|it| it.packets_received);
        let messages = [
            ("open/heard", "1"),
            ("open/heard", "22"),
            ("closed/heard", "3"),
            ("$SYS/heard", "4"),
            ("open/unheard", "5"),
            ("open/unheard", "6"),
            ("open/heard", "7"),
        ];

        send_together(&mut world, publisher, 5, &messages);

        assert_eq!(world.texts(watcher), ["1", "22", "7"]);
        assert_eq!(world.count(|it| it.packets_received) - packets_before, 7);
        assert_eq!(world.count(|it| it.messages_received), 7);
        assert_eq!(world.count(|it| it.payload_bytes_received), 8);
        assert_eq!(world.count(|it| it.no_subscriber), 2);
        assert_eq!(world.count(|it| it.refused_publishes.0.values().sum()), 2);
    }
}

#[test]
fn limits_on_size_hold_for_each() {
    let long = "x".repeat(2000);
    for (limit, passing, ending) in [
        ("limits.max_payload_size=1024", &["1", "3"][..], None),
        ("limits.max_packet_size=1024", &["1"], Some(Some(PACKET_TOO_LARGE))),
    ] {
        let mut world = World::new(1, &[limit]);
        let watcher = world.subscriber(Connect::new("watcher"), "t", 0);
        let publisher = world.connect(Connect::new("publisher"));

        send_together(&mut world, publisher, 5, &[("t", "1"), ("t", &long), ("t", "3")]);

        assert_eq!(world.texts(watcher), passing);
        assert_eq!(world.ending(publisher), ending);
    }
}

#[test]
fn a_padded_length_is_not_passed_on() {
    let mut world = World::new(1, &[]);
    let watcher = world.subscriber(Connect::new("watcher"), "t", 0);
    let publisher = world.connect(Connect::new("publisher"));
    let (shortest, sent_before) = (frame(0x30, b"\0\x01t\0a"), world.count(|it| it.bytes_sent));

    world[publisher].write(&[&shortest[..], b"\x30\x85\0\0\x01t\0b", b"\x30\x06\0\x01t\x80\0c"].concat());
    world.settle();

    assert_eq!(world.texts(watcher), ["a", "b", "c"]);
    assert_eq!(world.count(|it| it.bytes_sent) - sent_before, 3 * shortest.len() as u64);
}
