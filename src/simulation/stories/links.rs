//! What waits for a link that is held up.

use super::*;

/// Two shards, with a client on each.
fn pair() -> (World, [Connection; 2]) {
    let mut world = World::new(2, &[]);
    let connections = [0, 1].map(|shard| world.connect(world.client_on(shard, "client")));
    (world, connections)
}

fn run_without_links(world: &mut World) {
    world.faults.stuck = u32::MAX;
    world.rounds(10);
}

#[test]
fn suback_waits_until_every_shard_has_the_filter_also_for_a_second_subscriber() {
    let (mut world, [first, _]) = pair();
    let second = world.connect(world.client_on(0, "second"));

    for connection in [first, second] {
        world[connection].subscribe("news", 1, 0);
        run_without_links(&mut world);
        assert_eq!(world[connection].events, []);
    }

    world.settle();
    assert!(world[first].events.len() == 1 && world[second].events.len() == 1);
}

#[test]
fn a_subscriber_never_gets_the_value_from_before_an_acknowledged_retained_message() {
    let (mut world, [writer, reader]) = pair();
    // So that the reader's SUBACK has no announcement to wait for.
    world.subscriber(world.client_on(1, "earlier"), "door", 1);
    world.publish(writer, Publish::new("door", "open", 1).retained());
    world[writer].publish(Publish::new("door", "locked", 1).retained());
    run_without_links(&mut world);
    assert_eq!(world.answers(writer), [0, 0]);

    world[reader].subscribe("door", 1, 0);
    run_without_links(&mut world);
    world.settle();

    assert_eq!(world.texts(reader), ["locked"]);
}

#[test]
fn what_is_on_its_way_to_a_shard_does_not_grow_with_the_shards() {
    for shards in [2, 3, 5] {
        let mut world = World::new(shards, &[]);
        let reader = world.subscriber(world.client_on(0, "reader"), "feed", 0);
        let count = 1200 / usize::from(shards - 1);
        let writers = Vec::from_iter((1..shards).map(|shard| world.connect(world.client_on(shard.into(), "writer"))));

        for writer in writers {
            world.publish_numbered(writer, "feed", 0..count, 10_000, 0);
        }
        for _ in 0..30 {
            run_without_links(&mut world);
        }
        let taken = world.count(|counters| counters.messages_received) * 10_000;
        assert!((4 << 20..7 << 20).contains(&taken), "{taken} bytes on {shards} shards");

        world.settle();
        assert_eq!((world.numbers(reader).0.len(), world.dropped()), (1200, 0));
    }
}

#[test]
fn a_congested_link_holds_back_its_publisher_and_drops_nothing() {
    let mut world = World::new(2, &["runtime.mesh_capacity=1"]);
    let reader = world.subscriber(world.client_on(0, "reader"), "feed", 0);
    let writer = world.connect(world.client_on(1, "writer"));

    world.publish_numbered(writer, "feed", 0..100, 50_000, 0);
    run_without_links(&mut world);
    assert!(world[writer].socket.up.len() > 1 << 20);

    world.settle();
    assert_eq!(world.numbers(reader), (Vec::from_iter(0..100), 0));
}

#[test]
fn a_members_suback_waits_for_the_store_so_that_the_backlog_cannot_end_behind_it() {
    let mut world = World::new(2, &[STORE]);
    let old = world.subscriber(world.client_on(0, "old").persistent(), "$share/g/jobs", 1);
    world[old].sends_no_acks = true;
    world.publish_once(Publish::new("jobs", "unfinished", 1));
    let new = world.connect(world.client_on(1, "new"));

    // From the second shard to the store.
    world.faults.stuck = 1 << 7;
    world[new].subscribe("$share/g/jobs", 1, 0);
    world.rounds(10);
    assert_eq!(world[new].events, []);
    world.settle();
    world[old].disconnect(Some(0));

    world.settle();
    assert_eq!(world.texts(new), ["unfinished"]);
}
