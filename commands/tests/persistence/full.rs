//! A store at its limits.

use std::fs;

use serde_json::Value;

use super::*;

const NOTICES: &str = "$SYS/client/notices";
const SIZE: usize = 4000;
const REFUSING: &str = "max_size = '2 MiB'\nwhen_full = 'refuse'";

/// Publishes until it is refused, and returns how many were taken.
#[track_caller]
fn fill(broker: &Broker, topic: &str) -> usize {
    let mut publisher = broker.client("publisher");
    let mut codes = (0..2000).map(|number| (number, publisher.try_publish(numbered(topic, number, 5 * SIZE))));
    let (taken, code) = codes.find(|(_, code)| *code != 0).expect("a refusal");
    assert_eq!(code, 0x97);
    taken
}

/// Reads until each of `total` messages has come or been reported. Those that came have to be the newest.
#[track_caller]
fn expect_the_newest(client: &mut Client, total: usize, reason: &str) {
    let (mut received, mut dropped) = (Vec::new(), 0);
    while received.len() + dropped < total {
        let message = client.receive();
        if message.topic == NOTICES {
            let notice: Value = serde_json::from_slice(&message.payload).unwrap();
            assert!(notice["event"] == "DROPPED" && notice["reason"] == reason, "{notice}");
            dropped += notice["count"].as_u64().unwrap() as usize;
        } else {
            received.push(number_of(&message));
        }
    }
    assert!(dropped > 0 && received.len() > 50, "{dropped} dropped, {} received", received.len());
    assert_eq!(received, Vec::from_iter(dropped..total));
}

fn leave_listening_session(broker: &Broker, client_id: &str, filter: &str) {
    Connect::new(client_id).persistent().to(broker).subscribed(filter, 1).subscribed(NOTICES, 0).disconnect();
}

#[test]
fn the_largest_offline_queue_gives_way_and_its_client_is_told() {
    with_stores("max_size = '4 MiB'", |broker| {
        leave_listening_session(&broker, "abandoned", "flood");
        leave_session(&broker, "modest", "trickle");
        publish_numbers(&broker, "trickle", 0..20, SIZE);

        publish_numbers(&broker, "flood", 0..3000, SIZE);

        assert!(broker.wait_for_log("store_full").contains("abandoned"));
        expect_numbers(&mut resume(&broker, "modest"), 0..20);
        expect_the_newest(&mut resume(&broker, "abandoned"), 3000, "store_full");
    });
}

#[test]
fn a_queue_at_its_own_limit_loses_its_oldest_and_its_client_is_told() {
    with_stores("max_queued_bytes_per_client = '512 KiB'", |broker| {
        leave_listening_session(&broker, "away", "t");

        publish_numbers(&broker, "t", 0..500, SIZE);

        expect_the_newest(&mut resume(&broker, "away"), 500, "max_queued_bytes_per_client");
    });
}

#[test]
fn refusing_keeps_every_message_and_ends_when_delivery_has_made_room() {
    with_stores(REFUSING, |broker| {
        leave_session(&broker, "away", "t");
        let taken = fill(&broker, "t");
        assert!(taken > 30, "{taken}");
        assert!(broker.wait_for_log("the store is full").contains("persistence.max_size"));

        // One client id has one shard, so each of these meets the shard that has already refused.
        let mut old = Connect::new("publisher").level(4).to(&broker);
        old.send_publish(numbered("t", 0, 10));
        assert_eq!(old.next(), Packet::Closed);
        assert_eq!(broker.client("publisher").try_publish(numbered("state", 0, 10).retained()), 0x97);
        assert_eq!(Connect::new("publisher").persistent().refusal(&broker), 0x97);
        expect_no_more(&broker, &mut broker.client("live").subscribed("elsewhere", 1), "elsewhere");

        let mut away = resume(&broker, "away");
        expect_numbers(&mut away, 0..taken);
        broker.wait_for_log("the store takes messages again");
        catch_up(&mut away, "t");
        away.publish(numbered("t", taken, 10));
        expect_numbers(&mut away, taken..taken + 1);
    });
}

#[test]
fn a_full_store_is_still_full_after_a_kill_until_a_reload_gives_it_room() {
    with_stores(REFUSING, |broker| {
        leave_session(&broker, "away", "t");
        leave_session(&broker, "till", "receipts");
        let taken = fill(&broker, "t");

        let broker = crash(broker);

        let mut publisher = resume(&broker, "till");
        assert_eq!(publisher.try_publish(numbered("t", taken, 10)), 0x97);
        broker.rewrite_settings("[persistence]\nenabled = true\nmax_size = '8 MiB'");
        broker.process.signal(Signal::HUP);
        broker.wait_for_log("the store takes messages again");
        catch_up(&mut publisher, "receipts");
        publisher.publish(numbered("t", taken, 10));
        expect_numbers(&mut resume(&broker, "away"), 0..taken + 1);
    });
}

#[test]
fn a_connected_client_that_does_not_read_gives_way_and_nobody_else_pays() {
    with_stores("max_size = '4 MiB'", |broker| {
        leave_session(&broker, "modest", "trickle");
        publish_numbers(&broker, "trickle", 0..20, SIZE);
        let _hung = Connect::new("hung").persistent().to(&broker).subscribed("flood", 1);

        publish_numbers(&broker, "flood", 0..3000, SIZE);
        publish_numbers(&broker, "trickle", 20..21, SIZE);

        assert!(broker.wait_for_log("store_full").contains("hung"));
        expect_numbers(&mut resume(&broker, "modest"), 0..21);
    });
}

#[test]
fn clients_that_fill_the_store_with_what_they_never_acknowledge_are_disconnected() {
    with_stores("max_size = '2 MiB'", |broker| {
        leave_session(&broker, "modest", "trickle");
        publish_numbers(&broker, "trickle", 0..3, 10);

        let hang = |number| {
            let topic = format!("flood/{number}");
            let client = Connect::new(&format!("hung-{number}")).persistent().to(&broker).subscribed(&topic, 1);
            publish_numbers(&broker, &topic, 0..25, SIZE);
            client
        };
        let mut hung = Vec::from_iter((0..30).map(hang));

        let line = broker.wait_for_log("it has not acknowledged");
        let number = (0..30).rev().find(|number| line.contains(&format!("hung-{number}"))).expect(&line);
        while hung[number].next() != Packet::Closed {}
        expect_numbers(&mut resume(&broker, "modest"), 0..3);
    });
}

#[test]
fn a_message_that_could_never_be_stored_is_refused_and_costs_nobody_anything() {
    with_stores("max_size = '1 MiB'", |broker| {
        leave_session(&broker, "away", "t");
        let mut publisher = broker.client("publisher");
        publisher.publish(numbered("t", 0, SIZE));

        assert_eq!(publisher.try_publish(numbered("t", 9, 900_000)), 0x97);
        assert_eq!(publisher.try_publish(numbered("state", 9, 900_000).retained()), 0x97);
        let mut old = Connect::new("old").level(4).to(&broker);
        old.send_publish(numbered("t", 9, 900_000));
        assert_eq!(old.next(), Packet::Closed, "MQTT 3 has no acknowledgement that says no");

        assert_ne!(publisher.try_publish(numbered("unheard", 9, 900_000)), 0x97);
        publisher.publish(numbered("t", 1, 500_000));
        expect_numbers(&mut resume(&broker, "away"), 0..2);
    });
}

#[test]
#[ignore = "long: it moves much data"]
fn a_body_is_stored_once_and_its_space_is_used_again() {
    let broker = durable("").start();
    let ids = Vec::from_iter((0..10).map(|number| format!("reader-{number}")));
    for client_id in &ids {
        leave_session(&broker, client_id, "t");
    }

    for _ in 0..8 {
        publish_numbers(&broker, "t", 0..20, 100_000);
        for client_id in &ids {
            let mut reader = resume(&broker, client_id);
            expect_numbers(&mut reader, 0..20);
            reader.disconnect();
        }
    }

    // 16 MB were published, and 160 MB delivered.
    let length = fs::metadata(broker.path(FILE)).unwrap().len();
    assert!(length < 12 << 20, "{length}");
}
