//! Subscribers that are behind: nothing is lost silently.

use super::*;
use crate::simulation::client::Event;
use crate::simulation::world::settings;

const LIMIT: &str = "limits.max_queued_bytes_per_client=4MiB";
/// So many messages of that size are three times the limit.
const COUNT: usize = 1500;
const SIZE: usize = 8 << 10;

/// A subscriber that reads `pace` bytes a millisecond, and a publisher on the last shard.
fn pair(world: &mut World, expiry: u32, qos: u8, pace: usize) -> (Connection, Connection) {
    let reader = world.subscriber(world.client_on(0, "reader").lasting(expiry), "feed", qos);
    world.subscribe(reader, NOTICES, 0);
    world[reader].pace = Some(pace);
    (reader, world.connect(world.client_on(world.broker.shard_threads.len() - 1, "writer")))
}

/// Waits until the broker has read all that the client has to publish, and says how long that took.
fn finish_publishing(world: &mut World, connection: Connection) -> u64 {
    world.wait_until(|world| world[connection].session.is_idle() && world[connection].socket.up.is_empty())
}

fn catch_up(world: &mut World, connection: Connection) -> (Vec<usize>, usize) {
    world[connection].pace = None;
    world.wait(2 * SECOND);
    world.numbers(connection)
}

#[test]
fn a_subscriber_that_stops_reading_later_gets_all_of_50_000_messages() {
    let mut world = World::new(4, &[]);
    let (reader, writer) = pair(&mut world, 0, 1, 0);

    world.publish_numbered(writer, "feed", 0..50_000, 256, 1);
    finish_publishing(&mut world, writer);

    assert_eq!(catch_up(&mut world, reader), (Vec::from_iter(0..50_000), 0));
}

#[test]
fn over_the_limit_qos_0_is_dropped_counted_and_reported() {
    for mut world in worlds(&[LIMIT]) {
        let (reader, writer) = pair(&mut world, 60, 0, 0);

        world.publish_numbered(writer, "feed", 0..COUNT, SIZE, 0);
        finish_publishing(&mut world, writer);
        let (numbers, reported) = catch_up(&mut world, reader);

        assert!(reported > COUNT / 2 && numbers.is_sorted());
        assert_eq!((numbers.len() + reported, world.dropped()), (COUNT, reported));
    }
}

#[test]
fn a_slow_reader_slows_its_publisher_and_loses_nothing() {
    for (shards, qos, pace) in [(1, 0, 1000), (4, 0, 130), (4, 1, 1000), (4, 2, 1000)] {
        let mut world = World::new(shards, &[LIMIT]);
        let (reader, writer) = pair(&mut world, 0, qos, pace);

        world.publish_numbered(writer, "feed", 0..COUNT, SIZE, qos);

        let took = finish_publishing(&mut world, writer);
        assert!(took > 6 * SECOND && world.dropped() == 0, "{took} ms at QoS {qos} and {pace} kB a second");
        assert_eq!(catch_up(&mut world, reader), (Vec::from_iter(0..COUNT), 0));
    }
}

#[test]
fn a_run_of_qos_0_ends_at_the_message_that_asks_for_a_pause() {
    // With a limit on payloads, each message is taken alone.
    let [in_runs, alone] = ["limits.pause_publishers=true", "limits.max_payload_size=100"].map(|assignment| {
        let mut world = World::new(1, &["limits.max_queued_bytes_per_client='1 MiB'", assignment]);
        let (_, writer) = pair(&mut world, 0, 0, 0);
        world.publish_numbered(writer, "feed", 0..30_000, 16, 0);
        world.settle();
        world.count(|counters| counters.messages_received - counters.messages_sent)
    });

    assert!(in_runs == alone && alone > 1000, "{in_runs} and {alone}");
}

#[test]
fn a_publisher_regains_its_speed_when_its_slow_reader_has_gone() {
    let mut world = World::new(4, &[LIMIT]);
    let (reader, writer) = pair(&mut world, 0, 1, 200);
    world.publish_numbered(writer, "feed", 0..COUNT, SIZE, 1);
    world.wait(10 * SECOND);

    world.cut(reader);

    assert!((1..2 * SECOND).contains(&finish_publishing(&mut world, writer)));
}

#[test]
fn a_reader_below_the_minimum_rate_soon_slows_nobody() {
    let mut world = World::new(4, &[LIMIT]);
    let (_, writer) = pair(&mut world, 60, 1, 20);

    world.publish_numbered(writer, "feed", 0..COUNT, SIZE, 1);

    assert!(finish_publishing(&mut world, writer) < 8 * SECOND);
}

#[test]
fn with_pausing_off_a_slow_reader_is_disconnected_and_its_publisher_never_waits() {
    let mut world = World::new(4, &[LIMIT, "limits.pause_publishers=false"]);
    let (reader, writer) = pair(&mut world, 0, 1, 1000);

    world.publish_numbered(writer, "feed", 0..COUNT, SIZE, 1);

    assert_eq!(finish_publishing(&mut world, writer), 0);
    let (numbers, reported) = catch_up(&mut world, reader);
    assert_eq!(numbers, Vec::from_iter(0..numbers.len()));
    assert!(reported > 0 && reported as u64 == world.count(|it| it.dropped[DropReason::ClientQueueFull as usize]));
    assert_eq!(world.ending(reader), Some(Some(QUOTA_EXCEEDED)));
    assert!(world.answers(writer).iter().all(|&code| code <= NO_SUBSCRIBERS));
}

#[test]
fn at_the_limit_a_persistent_session_loses_its_oldest_and_is_told_on_its_return() {
    let mut world = World::new(4, &[LIMIT]);
    let (reader, writer) = pair(&mut world, 60, 1, 0);
    world.cut(reader);

    world.publish_numbered(writer, "feed", 0..COUNT, SIZE, 1);
    assert_eq!(finish_publishing(&mut world, writer), 0);
    let reader = world.connect(world[reader].connect.clone());

    let (numbers, reported) = catch_up(&mut world, reader);
    assert!(numbers.len() > COUNT / 4 && reported == world.dropped());
    assert_eq!(numbers, Vec::from_iter(reported..COUNT));
}

#[test]
fn two_clients_that_flood_each_other_do_not_deadlock() {
    for shards in [1, 4] {
        let mut world = World::new(shards, &[LIMIT]);
        let connections = [(0, "left"), (usize::from(shards) - 1, "right")].map(|(shard, name)| {
            let connect = Connect { receive_maximum: Some(300), ..world.client_on(shard, name) };
            let connection = world.subscriber(connect, name, 1);
            world[connection].pace = Some(1000);
            connection
        });

        world.publish_numbered(connections[0], "right", 0..COUNT, SIZE, 1);
        world.publish_numbered(connections[1], "left", 0..COUNT, SIZE, 1);

        assert!(
            connections.map(|connection| finish_publishing(&mut world, connection)).iter().sum::<u64>() > 5 * SECOND
        );
        for connection in connections {
            assert_eq!(catch_up(&mut world, connection), (Vec::from_iter(0..COUNT), 0));
        }
    }
}

#[test]
fn a_client_that_never_reads_its_replies_is_no_longer_read() {
    let mut world = World::new(1, &[]);
    let connection = world.connect(Connect::new("pinger"));
    world[connection].pace = Some(0);

    // Each is refused, with a reason string that is ten times its size.
    let refused = Publish { packet_id: 1, ..Publish::new("$", "", 1) }.encode(5);
    (world[connection].ignores_input, world[connection].socket.up) = (true, refused.repeat(40_000).into());
    world.settle();
    assert!(world[connection].socket.paused && world.count(|counters| counters.messages_received) < 30_000);

    world[connection].pace = None;
    world.settle();
    assert_eq!(world.count(|counters| counters.messages_received), 40_000);
}

#[test]
fn a_retained_replay_goes_at_the_readers_pace_and_outside_the_limit() {
    for mut world in worlds(&["limits.max_queued_bytes_per_client=64KiB"]) {
        let writer = world.connect(Connect::new("writer"));
        for it in 0..400 {
            world[writer].publish(Publish::new(&format!("t/{it:03}"), numbered(it, 4000), 1).retained());
        }
        let reader = world.connect(Connect::new("reader").persistent());

        world[reader].pace = Some(500);
        world[reader].subscribe("t/+", 1, 0);
        world.wait(4 * SECOND);

        assert!(matches!(world[reader].events[0], Event::Confirmed(..)));
        assert_eq!(world.numbers(reader), (Vec::from_iter(0..400), 0));
    }
}

#[test]
fn when_all_queues_together_are_full_the_largest_gives_way_on_whichever_shard() {
    let mut world = World::new(4, &["limits.max_queued_bytes=4MiB"]);
    let [hoarder, modest] = [(0, "hoarder"), (1, "modest")].map(|(shard, name)| {
        let connection = world.subscriber(world.client_on(shard, name).persistent(), name, 1);
        world.cut(connection);
        connection
    });
    let writer = world.connect(world.client_on(1, "writer"));
    world.publish_numbered(writer, "hoarder", 0..480, SIZE, 1);
    world.settle();

    for number in 0..120 {
        world.publish(writer, Publish::new("modest", numbered(number, SIZE), 1));
        assert!(world.broker.shared_counters.queued_bytes() <= 4 << 20);
    }

    let dropped = world.dropped();
    let [hoarder, modest] = [hoarder, modest].map(|connection| world.connect(world[connection].connect.clone()));
    assert!(dropped > 80);
    assert_eq!(catch_up(&mut world, modest).0, Vec::from_iter(0..120));
    assert_eq!(catch_up(&mut world, hoarder).0, Vec::from_iter(dropped..480));
}

#[test]
fn far_over_the_limit_a_small_queue_is_spared_whichever_shard_notices_first() {
    for (large, small) in [(0, 1), (1, 0)] {
        let mut world = World::new(2, &[]);
        let [_, modest] = [(large, "hoarder", 480), (small, "modest", 3)].map(|(shard, name, count)| {
            let connection = world.subscriber(world.client_on(shard, name).persistent(), name, 1);
            world.cut(connection);
            for number in 0..count {
                world.publish_once(Publish::new(name, numbered(number, SIZE), 1));
            }
            connection
        });

        world.reload(settings(&["limits.max_queued_bytes=1MiB"]));
        world.wait(SECOND);

        assert!(world.broker.shared_counters.queued_bytes() <= 1 << 20);
        let modest = world.connect(world[modest].connect.clone());
        assert_eq!(catch_up(&mut world, modest).0, [0, 1, 2]);
    }
}

#[test]
fn a_message_in_many_queues_counts_once_against_the_limit_for_all() {
    let mut world = World::new(4, &["limits.max_queued_bytes=1MiB"]);
    for number in 0..20 {
        let connection = world.subscriber(Connect::new(format!("display-{number}")).persistent(), "firmware", 1);
        world.cut(connection);
    }

    world.publish_once(Publish::new("firmware", numbered(0, 800_000), 1));

    assert_eq!((world.dropped(), world.broker.realms[0].queued.get()), (0, 20));
}

#[test]
fn messages_that_are_read_and_never_acknowledged_count_against_the_limit_for_all() {
    let mut world = World::new(4, &["limits.max_queued_bytes=1MiB"]);
    let writer = world.connect(Connect::new("writer"));

    for name in (0..8).map(|number| format!("sends_no_acks-{number}")) {
        let connection = world.subscriber(Connect::new(&name).persistent(), &name, 1);
        world[connection].sends_no_acks = true;
        for number in 0..60 {
            world.publish(writer, Publish::new(&name, numbered(number, SIZE), 1));
        }

        assert!(world.broker.shared_counters.queued_bytes() <= 1 << 20);
    }
}
