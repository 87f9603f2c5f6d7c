//! Caps and quotas are exact when clients on all shards race for the last place, and come back afterwards.

use super::*;
use crate::simulation::client::Event;
use crate::simulation::world::settings;

/// Four shards whose links and passes are held up in several ways.
fn lagging_worlds(assignments: &[&str]) -> impl Iterator<Item = World> + use<> {
    let [memory, store] = [NO_STORE, STORE].map(|store| settings(&[assignments, &[store]].concat()));
    (0..9).map(move |seed| {
        let mut world = World::seeded(seed, 4, if seed == 8 { store.clone() } else { memory.clone() });
        world.faults.lags = vec![0.0, 0.8, 0.3, 0.0, 0.5];
        world
    })
}

fn one_on_each_shard(world: &mut World) -> [Connection; 4] {
    [0, 1, 2, 3].map(|shard| world.connect(world.client_on(shard, "racer")))
}

/// Has each publish ten messages at once, and says how many were taken. The rest are to be refused.
fn race(world: &mut World, connections: [Connection; 4], publish: impl Fn(usize) -> Publish) -> usize {
    for number in 0..40 {
        world[connections[number % 4]].publish(publish(number));
    }
    world.wait(SECOND);
    let answers = connections.map(|connection| world.answers(connection)).concat();
    assert!(answers.len() == 40 && answers.iter().all(|code| [0, QUOTA_EXCEEDED].contains(code)), "{answers:?}");
    answers.iter().filter(|&&code| code == 0).count()
}

fn retained(number: usize, size: usize) -> Publish {
    Publish::new(&format!("t/{number:02}"), vec![b'x'; size], 1).retained()
}

/// Has so many clients connect at once, and returns those that are let in. The rest are to get `refusal`.
fn connect_at_once(world: &mut World, count: usize, refusal: u8) -> Vec<Connection> {
    let mut connections: Vec<_> =
        (0..count).map(|number| world.send_connect(Connect::new(format!("connect_at_once-{number}")))).collect();
    world.settle();
    connections.retain(|&connection| world[connection].events[0] != Event::Refused(refusal));
    assert!(connections.iter().all(|&connection| world[connection].connected));
    connections
}

#[test]
fn the_caps_on_retained_messages_are_exact() {
    let caps = ["max_retained_messages=7", "max_retained_bytes=75000", "max_registrations_per_realm=11"];
    for mut world in caps.iter().flat_map(|cap| lagging_worlds(&[&format!("limits.{cap}")])) {
        let connections = one_on_each_shard(&mut world);

        assert_eq!(race(&mut world, connections, |number| retained(number, 10_000)), 7);
        assert_eq!(race(&mut world, connections, |number| retained(number, 10_000)), 7, "updates are still taken");
        assert_eq!(race(&mut world, connections, |number| retained(number, 0)), 40, "and so are clears");
        assert_eq!(race(&mut world, connections, |number| retained(number + 40, 10_000)), 7);
    }
}

#[test]
fn clients_that_race_to_make_one_topic_take_one_registration() {
    for mut world in lagging_worlds(&["limits.max_registrations_per_realm=5"]) {
        let connections = one_on_each_shard(&mut world);

        assert_eq!(race(&mut world, connections, |_| retained(0, 1)), 40);
        assert_eq!(world.broker.realms[0].registrations.get(), 5);
    }
}

#[test]
fn a_topic_that_is_renewed_just_as_it_expires_keeps_one_registration() {
    for mut world in lagging_worlds(&[]) {
        let connections = one_on_each_shard(&mut world);
        for turn in 0..16 {
            world[connections[turn * 3 % 4]].publish(retained(0, 1).expiring(1));
            world.settle();

            assert_eq!(world.broker.realms[0].registrations.get(), 5);
            world.leap(SECOND);
            world.rounds(turn % 3);
        }
    }
}

#[test]
fn a_socket_gets_its_registrations_back_when_another_clears_its_topics() {
    for mut world in lagging_worlds(&["limits.max_registrations_per_socket=2"]) {
        let mut connections = one_on_each_shard(&mut world);
        assert_eq!(race(&mut world, connections, |number| retained(number, 1)), 8);

        connections.rotate_left(1);
        race(&mut world, connections, |number| retained(number, 0));

        assert_eq!(race(&mut world, connections, |number| retained(number, 1)), 8);
    }
}

#[test]
fn topics_made_before_a_limit_is_set_count_against_it() {
    let mut world = World::new(4, &[]);
    let connections = one_on_each_shard(&mut world);
    assert_eq!(race(&mut world, connections, |number| retained(number, 1)), 40);

    world.reload(settings(&["limits.max_registrations_per_socket=12"]));

    assert_eq!(race(&mut world, connections, |number| retained(40 + number, 1)), 8);
}

#[test]
fn the_offline_queues_of_a_realm_take_exactly_their_quota() {
    for mut world in lagging_worlds(&["limits.max_queued_per_realm=9"]) {
        let (connections, connect) = (one_on_each_shard(&mut world), Connect::new("absent").persistent());
        let mut absent = world.subscriber(connect.clone(), "t", 1);
        for _ in 0..2 {
            world.cut(absent);

            assert_eq!(race(&mut world, connections, |_| Publish::new("t", "x", 1)), 9);

            absent = world.connect(connect.clone());
            assert_eq!(world.received(absent).len(), 9);
        }
    }
}

#[test]
fn the_subscriptions_of_a_realm_are_exact_and_come_back() {
    for mut world in lagging_worlds(&["limits.max_subscriptions_per_realm=6"]) {
        for _ in 0..2 {
            let connections = one_on_each_shard(&mut world);
            for number in 0..20 {
                world[connections[number % 4]].subscribe(&format!("t/{number}"), 1, 0);
            }
            world.settle();

            let events = connections.iter().flat_map(|&connection| &world[connection].events);
            assert_eq!(events.filter(|event| matches!(event, Event::Confirmed(_, codes) if *codes == [1])).count(), 6);
        }
    }
}

#[test]
fn the_connections_of_an_address_or_a_realm_are_exact_and_a_takeover_is_not_one_more() {
    for limit in ["limits.max_connections_per_ip=5", "limits.max_registrations_per_realm=5"] {
        for mut world in lagging_worlds(&[limit]) {
            let connections = connect_at_once(&mut world, 20, QUOTA_EXCEEDED);
            assert_eq!(connections.len(), 5);

            for connection in connections {
                let connection = world.connect(world[connection].connect.clone());
                world.cut(connection);
            }

            world.assert_empty();
            assert_eq!(connect_at_once(&mut world, 20, QUOTA_EXCEEDED).len(), 5);
        }
    }
}

#[test]
fn refusals_spend_nothing_of_an_addresss_rate() {
    for mut world in lagging_worlds(&["limits.connections_per_minute_per_ip=6"]) {
        assert_eq!(connect_at_once(&mut world, 20, 0x9F).len(), 6);
        world.leap(20 * SECOND);
        assert_eq!(connect_at_once(&mut world, 20, 0x9F).len(), 2);
    }
}

#[test]
fn sockets_that_say_nothing_use_up_the_pending_logins_only_until_their_timeout() {
    let mut world = World::new(4, &["limits.max_pending_authorization_requests=3"]);
    for _ in 0..3 {
        world.open(Connect::default());
    }
    world.settle();

    assert_eq!(world.attempt(Connect::new("late")).1, Err(SERVER_BUSY));
    world.wait(10 * SECOND);
    assert_eq!(world.attempt(Connect::new("late")).1, Ok(false));
}

#[test]
fn over_its_rate_an_mqtt_5_client_is_refused_with_one_notice_and_an_older_one_is_paced() {
    let mut world = World::new(1, &["limits.messages_per_second=10"]);
    let new = world.subscriber(Connect::new("new"), NOTICES, 0);
    let old = world.connect(Connect { level: 4, ..Connect::new("old") });

    for connection in [new, old] {
        world.publish_numbered(connection, "t", 0..50, 1, 1);
    }

    assert_eq!(world.wait_until(|world| world[old].session.is_idle()), 2 * SECOND);
    assert_eq!(world.answers(new), [vec![NO_SUBSCRIBERS; 30], vec![QUOTA_EXCEEDED; 20]].concat());
    assert_eq!(world.received(new).len(), 1);
}
