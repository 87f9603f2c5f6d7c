//! What the history says became of a message, and replays that go on live.

use std::collections::BTreeSet;

use rand::RngExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::history::Question;
use crate::server::{Reply, ShardCommand, StoreCommand};
use crate::simulation::world::settings;

fn recording(seed: u64, shards: u16, assignments: &[&str]) -> (World, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let folder = format!("history.dir='{}'", dir.path().display());
    (World::seeded(seed, shards, settings(&[&["history.enabled=true", &folder], assignments].concat())), dir)
}

fn recording_worlds(assignments: &[&str]) -> impl Iterator<Item = (World, TempDir)> {
    let world = move |(shards, store)| recording(0, shards, &[assignments, &[store]].concat());
    [(1, NO_STORE), (4, NO_STORE), (3, STORE)].into_iter().map(world)
}

impl World {
    fn ask(&mut self, question: Question) -> Value {
        self.broker.channels.ask_all(ShardCommand::FlushHistory);
        self.broker.channels.post_to_store(StoreCommand::FlushHistory(Reply::new().0));
        self.settle();
        let question = Question { until: self.now.wall, limit: 10_000, ..question };
        json!(self.broker.history.as_ref().unwrap().0.answer(&question, self.now.wall))
    }

    /// For each message on the topic, its recipients' outcomes in order, with the reasons.
    fn outcomes(&mut self, topic: &str) -> Vec<String> {
        let answer = self.ask(Question { patterns: vec![topic.into()], ..Question::default() });
        let outcome =
            |it: &Value| ["client_id", "outcome", "reason"].map(|key| it[key].as_str().unwrap_or("")).join(" ");
        let story = |message: &Value| {
            let mut all = Vec::from_iter(
                message["recipients"].as_array().unwrap().iter().map(|it| outcome(it).trim().to_owned()),
            );
            all.sort();
            all.join(", ")
        };
        answer["messages"].as_array().unwrap().iter().map(story).collect()
    }
}

#[test]
fn each_recipient_has_its_own_outcome_which_follows_the_message_through_its_queue() {
    for (mut world, _dir) in recording_worlds(&[]) {
        world.subscriber(Connect::new("eager"), "t", 2);
        world.subscriber(Connect::new("casual"), "t", 0);
        let mute = world.subscriber(Connect::new("mute"), "t", 1);
        world[mute].sends_no_acks = true;
        for (id, expiry, qos) in [("away", 600, 1), ("brief", 5, 1), ("idle", 600, 0), ("late", 600, 1)] {
            let client = world.subscriber(Connect::new(id).lasting(expiry), "t", qos);
            world.leave(client);
        }

        world.publish_once(Publish::new("t", "x", 2).expiring(20));
        let live = "casual sent, eager acknowledged, idle dropped away";
        assert_eq!(world.outcomes("t"), [format!("away queued, brief queued, {live}, late queued, mute sent")]);

        world.wait(10 * SECOND);
        world.connect(Connect::new("away").lasting(600));
        world.wait(20 * SECOND);
        let expected = format!("away acknowledged, brief dropped session_ended, {live}, late expired, mute sent");
        assert_eq!(world.outcomes("t"), [expected]);
    }
}

#[test]
fn the_messages_that_gave_way_are_named_and_are_those_that_did_not_come() {
    let limits = ["limits.max_queued_bytes_per_client=4000", "persistence.max_queued_bytes_per_client=4000"];
    for (mut world, _dir) in recording_worlds(&limits) {
        let slow = world.subscriber(Connect::new("slow").persistent(), "t", 1);
        world.leave(slow);
        world.flood("t", 0..100, 100, 1);

        let slow = world.connect(Connect::new("slow").persistent());
        let (came, _) = world.numbers(slow);

        let outcome = |number| {
            if came.contains(&number) { "slow acknowledged" } else { "slow dropped max_queued_bytes_per_client" }
        };
        assert!((1..100).contains(&came.len()));
        assert_eq!(world.outcomes("t"), Vec::from_iter((0..100).map(outcome)));
    }
}

#[test]
fn a_groups_message_waits_for_the_group_and_then_goes_to_whoever_took_it() {
    for (mut world, _dir) in recording_worlds(&["groups.reassign_after=1"]) {
        let first = world.subscriber(Connect::new("first").persistent(), "$share/g/t", 1);
        world.leave(first);
        world.publish_once(Publish::new("t", "job", 1));
        assert_eq!(world.outcomes("t"), ["$share/g/t queued"]);

        let first = world.send_connect(Connect::new("first").persistent());
        world[first].sends_no_acks = true;
        world.wait(SECOND);
        assert_eq!(world.outcomes("t"), ["first sent"]);

        world.cut(first);
        world.wait(3 * SECOND);
        assert_eq!(world.outcomes("t"), ["$share/g/t queued, first dropped passed_on"]);

        world.subscriber(Connect::new("second"), "$share/g/t", 1);
        assert_eq!(world.outcomes("t"), ["first dropped passed_on, second acknowledged"]);
    }
}

#[test]
fn after_a_power_cut_a_stored_queue_is_followed_on_and_one_in_memory_is_lost() {
    for (store, outcome) in [(STORE, "away acknowledged"), (NO_STORE, "away dropped restart")] {
        let (mut world, _dir) = recording(0, 2, &[store]);
        let away = world.subscriber(Connect::new("away").persistent(), "t", 1);
        world.leave(away);
        world.publish_once(Publish::new("t", "x", 1));
        assert_eq!(world.outcomes("t"), ["away queued"]);

        world.restart(3, 0.0);
        world.connect(Connect::new("away").persistent());

        assert_eq!(world.outcomes("t"), [outcome]);
        assert!(world.ask(Question::default())["gaps"][0]["reason"].as_str().unwrap().contains("killed"));
    }
}

#[test]
fn an_acknowledgement_counts_only_for_the_message_that_had_its_identifier() {
    let (mut world, _dir) = recording(0, 1, &["history.topics=['kept']"]);
    for (topic, acknowledges) in [("kept", false), ("other", true), ("kept", true)] {
        let reader = world.subscriber(Connect::new("reader"), "#", 1);
        world[reader].sends_no_acks = !acknowledges;
        world.publish_once(Publish::new(topic, "x", 1));
        world.cut(reader);
    }

    assert_eq!(world.outcomes("#"), ["reader sent", "reader acknowledged"]);
}

#[test]
fn a_replay_that_begins_amid_traffic_has_each_message_once_and_in_order() {
    const EACH: usize = 60;
    for seed in 0..150 {
        let (mut world, _dir) = recording(seed, 1 + seed as u16 % 4, &[if seed % 3 == 0 { NO_STORE } else { STORE }]);
        let publishers = [0, 1, 2].map(|number| world.connect(Connect::new(format!("publisher-{number}"))));
        // With these, shards send some of the messages on before they hear of the replay's filter.
        for number in 0..seed % 5 {
            world.subscriber(Connect::new(format!("other-{number}")).lasting(60 * (number as u32 % 2)), "t/0", 0);
        }
        let reader = world.connect(Connect::new("reader").lasting(if seed % 2 == 0 { 60 } else { 0 }));
        // This one is owed its topic anyway, so that is not left to the past.
        let has_older_filter = seed % 7 == 0 && world.subscribe(reader, "t/1", 1) == 1;
        world.faults.lags = Vec::from_iter((0..7).map(|_| world.faults.random.random_range(0.0..0.8)));
        let subscribes_at = world.faults.random.random_range(0..EACH);

        for number in 0..EACH {
            if number == subscribes_at {
                world[reader].subscribe("$history/1h/t/+", 1, 0);
            }
            for (index, &publisher) in publishers.iter().enumerate() {
                let publish = Publish::new(&format!("t/{index}"), numbered(number, 8), (seed % 3) as u8);
                world[publisher].publish(if index == 2 && number % 3 == 0 { publish.retained() } else { publish });
            }
            let rounds = world.faults.random.random_range(0..3);
            world.rounds(rounds);
            world.leap(1);
        }
        world.wait(SECOND);

        let received = world.received(reader);
        for topic in ["t/0", "t/1", "t/2"].into_iter().filter(|&topic| !has_older_filter || topic != "t/1") {
            let numbers = received.iter().filter(|it| it.topic == topic).map(|it| it.text().parse::<usize>().unwrap());
            assert_eq!(Vec::from_iter(numbers), Vec::from_iter(0..EACH), "{topic} in seed {seed}");
        }
        let seen = BTreeSet::from_iter(received.iter().filter(|it| it.topic == "t/1").map(Publish::text));
        assert_eq!(seen.len(), EACH, "seed {seed}");
    }
}

#[test]
fn a_replay_is_in_order_of_receipt_across_shards_and_far_larger_than_its_readers_queue() {
    for (mut world, _dir) in
        recording_worlds(&["limits.max_queued_bytes_per_client=2000", "limits.max_queued_messages=5"])
    {
        let publishers =
            Vec::from_iter((0..8).map(|number| world.connect(Connect::new(format!("publisher-{number}")))));
        for number in 0..600 {
            world.publish_numbered(publishers[number % 8], "t", number..number + 1, 2000, 1);
            world.wait(3);
        }

        let reader = world.connect(Connect { receive_maximum: Some(2), ..Connect::new("reader").persistent() });
        world[reader].pace = Some(200);
        world[reader].subscribe("$history/1h/#", 1, 0);
        world.wait(30 * SECOND);

        assert_eq!((world.numbers(reader).0, world.dropped()), (Vec::from_iter(0..600), 0));
    }
}

#[test]
fn a_replay_that_is_broken_off_leaves_room_for_live_messages_and_goes_on() {
    let limits = ["limits.max_queued_messages=40", "persistence.max_queued_bytes_per_client=8000"];
    for (mut world, _dir) in recording_worlds(&limits) {
        world.flood("t", 0..500, 100, 1);
        let reader = world.connect(Connect { receive_maximum: Some(10), ..Connect::new("reader").persistent() });
        world[reader].sends_no_acks = true;
        world.subscribe(reader, "$history/1h/t", 1);
        world.wait(SECOND);
        world.cut(reader);
        world.flood("t", 500..510, 100, 1);

        let reader = world.connect(Connect::new("reader").persistent());
        world.wait(SECOND);

        assert_eq!((world.numbers(reader).0, world.dropped()), (Vec::from_iter(0..510), 0));
    }
}

#[test]
fn a_replay_that_a_restart_ends_is_a_gap_which_its_session_is_told_of_once() {
    for (shards, qos) in [(1, 1), (4, 2)] {
        let (mut world, _dir) = recording(0, shards, &[STORE]);
        world.flood("t", 0..5, 100, qos);
        world.wait(SECOND);
        let second_batch = world.now.wall;
        world.flood("t", 5..500, 100, qos);
        world.wait(SECOND);
        let finished = world.subscriber(Connect::new("finished").persistent(), NOTICES, 0);
        world.subscribe(finished, "$history/1h/t", qos);
        let reader = world.connect(Connect { receive_maximum: Some(10), ..Connect::new("reader").persistent() });
        world.subscribe(reader, NOTICES, 0);
        world[reader].sends_no_acks = true;
        let asked_at = world.now.wall;
        world.subscribe(reader, "$history/1h/t", qos);
        world.wait(SECOND);
        world.flood("t", 500..501, 100, qos);

        // The first restart passes without the client's return.
        world.restart(shards, 0.0);
        let mut told = Vec::new();
        for _ in 0..2 {
            world.restart(shards, 0.0);
            for id in ["reader", "finished"] {
                let client = world.connect(Connect::new(id).persistent());
                world.wait(2 * SECOND);
                let notices = world.received(client).into_iter().filter(|it| it.topic == NOTICES);
                told.extend(notices.map(|it| (id, serde_json::from_slice::<Value>(&it.payload).unwrap())));
            }
        }

        let [("reader", gap)] = &told[..] else { panic!("{told:?}") };
        let [since, until] = ["since", "until"].map(|key| gap[key].as_u64().unwrap());
        assert_eq!(gap["event"], "HISTORY_GAP");
        assert!((second_batch..asked_at).contains(&since) && (asked_at..asked_at + SECOND).contains(&until), "{gap}");
    }
}

#[test]
fn a_replay_goes_back_as_far_as_it_is_asked_and_as_max_age_allows() {
    let (mut world, _dir) = recording(0, 2, &["history.max_age='100s'"]);
    for text in ["old", "middle", "new"] {
        world.publish_once(Publish::new("t", text, 1));
        world.wait(40 * SECOND);
    }

    for (span, expected) in
        [("50", &["new"][..]), ("1m30s", &["middle", "new"]), ("1d", &["middle", "new"]), ("0", &[])]
    {
        let reader = world.subscriber(Connect::new("reader"), &format!("$history/{span}/t"), 1);
        world.wait(SECOND / 10);
        assert_eq!(world.texts(reader), expected, "{span}");
    }
}
