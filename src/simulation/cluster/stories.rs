//! What a cluster costs, and behaviour that needs one fault at one moment.

use super::SESSION_TAKEN_OVER;
use super::engine::LEASE;
use super::process::Thread;
use super::world::Cluster;
use crate::cluster::{Incarnation, MAX_MEMBERS, Member, VIEW_KEY, View, encode};
use crate::message::DropReason;
use crate::simulation::client::Event;
use crate::simulation::wire::{Connect, Publish, numbered};

const WILL_GRACE: u64 = 15_000;
/// It comes after the two shards.
const GATEWAY: Thread = Thread::Peer(2);

/// Three nodes of two shards, at rest.
fn three_nodes() -> Cluster {
    three_nodes_with(&[])
}

fn three_nodes_with(assignments: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(0, 3, assignments);
    (0..3).for_each(|node| cluster.start(node, 2));
    cluster.wait_until(|cluster| cluster.is_whole() && (0..3).all(|node| cluster.partition_on(node).is_some()));
    cluster.wait(1000);
    cluster
}

/// One node of one shard, which serves the only partition of sessions and the shared one.
fn one_node() -> Cluster {
    let mut cluster = Cluster::new(0, 1, &[]);
    cluster.start(0, 1);
    cluster.wait_until(|cluster| cluster.is_whole());
    cluster
}

impl Cluster {
    /// One with sessions that this node serves.
    fn partition_on(&self, node: usize) -> Option<u8> {
        let process = self.nodes[node].process.as_ref()?;
        let (me, routes) = (process.broker.as_ref()?.seat.me, process.roster.routes());
        (0..self.key.partitions).find(|&partition| routes.get(usize::from(partition)) == Some(&Some(me)))
    }

    fn shared_host(&mut self) -> usize {
        let host = self.process(0).roster.shared_host();
        (0..3).find(|&node| self.process(node).broker.as_ref().map(|it| it.seat.me) == host).expect("it has a host")
    }

    /// What the nodes that still run have counted as `node_lost`.
    fn count_lost(&self) -> u64 {
        let shards = self.running().filter_map(|(_, process)| process.broker.as_ref()).flat_map(|it| &it.shards);
        shards.map(|thread| thread.shard().counters().dropped[DropReason::NodeLost as usize]).sum()
    }

    /// A client whose id belongs to a partition on that node.
    fn client_of(&self, node: usize, name: &str) -> Connect {
        let is_its = |id: &String| Some(self.key.partition_of(id)) == self.partition_on(node);
        Connect::new((0..1000).map(|number| format!("{name}-{number}")).find(is_its).expect("it has a partition"))
    }

    fn publish_numbered(&mut self, client: usize, topic: &str, count: usize, size: usize, qos: u8) {
        (0..count).for_each(|number| self.clients[client].publish(Publish::new(topic, numbered(number, size), qos)));
    }

    fn texts(&self, client: usize) -> Vec<&str> {
        self.received(client).map(Publish::text).collect()
    }

    fn bytes_sent(&self, node: usize) -> u64 {
        self.nodes[node].process.as_ref().expect("it runs").roster.exchange.traffic().bytes_sent
    }

    fn stall(&mut self, node: usize, thread: Thread, millis: u64) {
        let until = self.now.steady + millis;
        self.process(node).stalls.insert(thread, until);
    }

    fn jam(&mut self, from: usize, to: usize, millis: u64) {
        self.engine.state().jams.insert((from, to), self.now.steady + millis);
    }
}

#[test]
fn a_message_crosses_once_to_each_node_that_wants_it_and_to_no_other() {
    let mut cluster = three_nodes();
    let near = cluster.subscriber(0, Connect::new("near"), "#", 1);
    let far = Vec::from_iter((0..4).map(|it| cluster.subscriber(1, Connect::new(format!("far-{it}")), "far", 1)));
    let durable = cluster.subscriber(1, cluster.client_of(1, "durable").persistent(), "far", 1);
    let publisher = cluster.connect(0, Connect::new("publisher"));
    cluster.wait(100);
    let before = [0, 1, 2].map(|node| cluster.bytes_sent(node));

    cluster.publish_numbered(publisher, "near", 10, 10_000, 1);
    cluster.wait(100);
    assert_eq!(cluster.texts(near).len(), 10);
    assert_eq!([0, 1, 2].map(|node| cluster.bytes_sent(node)), before);

    cluster.publish_numbered(publisher, "far", 10, 10_000, 1);
    cluster.wait(100);
    assert!(far.iter().chain([&durable]).all(|&client| cluster.texts(client).len() == 10));
    assert!((100_000..102_000).contains(&(cluster.bytes_sent(0) - before[0])));
    assert_eq!(cluster.bytes_sent(2), before[2]);
}

#[test]
fn a_slow_node_holds_back_only_the_publishers_that_feed_it() {
    let mut cluster = three_nodes();
    let slow = cluster.subscriber(1, Connect::new("slow"), "slow", 0);
    let quick = cluster.subscriber(2, Connect::new("quick"), "quick", 1);
    let [feeder, other] = ["feeder", "other"].map(|id| cluster.connect(0, Connect::new(id)));
    cluster.stall(1, GATEWAY, 1000);

    cluster.publish_numbered(feeder, "slow", 160, 64 << 10, 0);
    cluster.wait(500);
    cluster.publish_numbered(other, "quick", 10, 0, 1);
    cluster.wait(50);

    assert!(cluster.clients[feeder].socket.up.len() > 4 << 20, "it has taken in more than its window");
    assert!(cluster.clients[other].session.is_idle() && cluster.texts(quick).len() == 10);
    cluster.wait_until(|cluster| cluster.texts(slow).len() == 160);
}

#[test]
fn traffic_that_does_not_involve_a_frozen_node_goes_on() {
    let mut cluster = three_nodes();
    let clean = cluster.subscriber(1, Connect::new("clean"), "news", 2);
    let durable = cluster.subscriber(0, cluster.client_of(1, "durable").persistent(), "news", 2);
    cluster.subscriber(2, Connect::new("frozen"), "other", 1);
    let publisher = cluster.connect(0, cluster.client_of(0, "publisher").persistent());
    let waiting = cluster.connect(0, Connect::new("waiting"));

    cluster.process(2).is_frozen = true;
    cluster.publish_numbered(waiting, "other", 1, 0, 1);
    cluster.publish_numbered(publisher, "news", 3, 0, 2);
    cluster.wait(100);

    assert_eq!([cluster.texts(clean), cluster.texts(durable)], [["0", "1", "2"]; 2]);
    assert!(cluster.clients[publisher].session.is_idle() && !cluster.clients[waiting].session.is_idle());
    assert!(cluster.wait_until(|cluster| cluster.clients[waiting].session.is_idle()) < LEASE + 2000);
}

#[test]
fn the_wills_of_a_killed_node_go_out_once_unless_their_clients_return() {
    let mut cluster = three_nodes();
    let watcher = cluster.subscriber(0, Connect::new("watcher"), "wills", 2);
    let mut returning = Vec::new();
    for (home, is_durable) in [(1, false), (1, true), (2, false), (2, true)] {
        for fate in ["gone", "back"] {
            let connect = cluster.client_of(home, &format!("{fate}-{home}-{is_durable}"));
            let connect = if is_durable { connect.persistent() } else { connect };
            cluster.connect(2, connect.clone().with_will(Publish::new("wills", fate, 2), 0));
            returning.extend((fate == "back").then_some(connect));
        }
    }

    cluster.kill(2, 0.0);
    let returned = Vec::from_iter(returning.into_iter().map(|connect| cluster.send_connect(0, connect, None)));

    assert!(cluster.wait_until(|cluster| returned.iter().all(|&it| cluster.clients[it].connected)) < 5000);
    cluster.wait(WILL_GRACE + 5000);
    assert_eq!(cluster.texts(watcher), ["gone"; 4]);
}

#[test]
fn a_holder_that_was_passed_over_gives_way_although_the_host_has_died() {
    let mut cluster = three_nodes();
    let connect = cluster.client_of(0, "device");
    let old = cluster.connect(1, connect.clone());

    cluster.jam(0, 1, 60_000);
    let new = cluster.connect(2, connect);
    cluster.kill(0, 0.0);

    cluster.wait_until(|cluster| cluster.clients[old].is_gone());
    assert_eq!(cluster.clients[old].events, [Event::Closed(Some(SESSION_TAKEN_OVER))]);
    cluster.wait(1000);
    assert!(!cluster.clients[new].is_gone());
}

#[test]
fn a_publisher_keeps_its_order_while_its_partition_moves() {
    let mut cluster = three_nodes();
    let subscriber = cluster.subscriber(1, Connect::new("subscriber"), "news", 2);
    let connect = cluster.client_of(0, "publisher").persistent();
    let old = cluster.connect(0, connect.clone());

    cluster.jam(1, 0, 3000);
    for (text, qos) in [("first", 1), ("second", 2), ("third", 1)] {
        cluster.clients[old].publish(Publish::new("news", text, qos));
    }
    cluster.settle();
    cluster.process(0).set_draining(true);
    cluster.wait(5000);
    let new = cluster.send_connect(2, connect, Some(old));
    cluster.wait_until(|cluster| cluster.clients[new].connected && cluster.clients[new].session.is_idle());
    cluster.wait(100);

    let mut texts = cluster.texts(subscriber);
    texts.retain(|text| *text != "first");
    assert_eq!(texts, ["second", "third"]);
}

#[test]
fn a_client_that_connects_just_as_its_partition_moves_finds_its_session() {
    let mut cluster = three_nodes();
    let connect = cluster.client_of(1, "device").persistent();
    let old = cluster.connect(0, connect.clone());
    cluster.clients[old].disconnect(None);
    cluster.settle();

    cluster.stall(1, GATEWAY, 1000);
    let new = cluster.send_connect(0, connect, Some(old));
    cluster.settle();
    cluster.process(1).set_draining(true);

    cluster.wait_until(|cluster| cluster.clients[new].connected);
    assert_eq!(cluster.clients[new].events, [Event::Connected { present: true }]);
    assert_eq!(cluster.partition_on(1), None);
}

#[test]
fn the_last_node_stops_although_one_of_its_stores_is_slow() {
    let mut cluster = one_node();
    let now = cluster.now.steady;

    cluster.stall(0, Thread::Partition(0), 500);
    cluster.process(0).begin_stop(now);
    cluster.wait(400);

    assert_eq!(cluster.process(0).stores().count(), 1, "it has taken the other partition again");
    assert!(cluster.wait_until(|cluster| cluster.running().count() == 0) < 1000);
}

#[test]
fn a_message_for_a_member_that_has_just_left_reaches_no_subscriber_twice() {
    let mut cluster = three_nodes();
    let subscriber = cluster.subscriber(0, Connect::new("subscriber"), "jobs", 2);
    let [near, far] =
        [0, 1].map(|node| cluster.subscriber(node, Connect::new(format!("member-{node}")), "$share/all/jobs", 2));
    let publishers = Vec::from_iter((0..6).map(|it| cluster.connect(0, Connect::new(format!("publisher-{it}")))));

    (0..2).for_each(|shard| cluster.stall(0, Thread::Peer(shard), 100));
    cluster.clients[far].disconnect(None);
    publishers.iter().for_each(|&publisher| cluster.publish_numbered(publisher, "jobs", 1, 0, 2));
    cluster.wait(200);

    assert_eq!([cluster.texts(subscriber).len(), cluster.texts(near).len()], [6, 6]);
}

#[test]
fn a_retained_value_from_an_earlier_connection_does_not_replace_a_later_one() {
    let mut cluster = three_nodes();
    let host = cluster.process(0).roster.shared_host();
    let host = (0..3).find(|&node| cluster.process(node).broker.as_ref().map(|it| it.seat.me) == host).unwrap();
    let [first, second] = [1, 2].map(|step| (host + step) % 3);
    let connect = cluster.client_of(second, "device");
    let old = cluster.connect(first, connect.clone());

    cluster.jam(first, host, 2500);
    cluster.clients[old].publish(Publish::new("state", "old", 1).retained());
    cluster.settle();
    let new = cluster.connect(second, connect);
    cluster.clients[new].publish(Publish::new("state", "new", 1).retained());
    cluster.wait(3000);

    let reader = cluster.subscriber(host, Connect::new("reader"), "state", 1);
    cluster.wait(100);
    assert_eq!(cluster.texts(reader), ["new"]);
}

#[test]
fn qos_0_that_a_partition_delivered_just_before_its_node_died_does_not_come_again() {
    for publish in [Publish::new("news", "once", 0), Publish::new("news", "once", 0).retained()] {
        let mut cluster = three_nodes_with(&["limits.queue_qos0_messages=true"]);
        let doomed = cluster.shared_host();
        let other = (doomed + 1) % 3;
        let connect = cluster.client_of(doomed, "device").persistent();
        let old = cluster.subscriber(doomed, connect.clone(), "news", 0);
        let publisher = cluster.connect(other, cluster.client_of(other, "publisher"));
        cluster.wait(100);

        cluster.jam(doomed, other, 60_000);
        cluster.clients[publisher].publish(publish);
        cluster.wait_until(|cluster| cluster.texts(old) == ["once"]);
        cluster.kill(doomed, 0.0);
        cluster.wait(LEASE + 1000);
        let new = cluster.send_connect(other, connect, Some(old));
        cluster.clients[publisher].publish(Publish::new("news", "later", 1));
        cluster.wait(1000);

        assert_eq!(cluster.texts(new), ["later"]);
        assert_eq!(cluster.count_lost(), 1, "nobody can tell that it had arrived");
    }
}

#[test]
fn a_retained_qos_0_message_that_waited_for_the_shared_partition_reaches_durable_subscribers() {
    let mut cluster = three_nodes();
    let doomed = cluster.shared_host();
    let others = [1, 2].map(|step| (doomed + step) % 3);
    let devices = others.map(|it| cluster.subscriber(it, cluster.client_of(it, "device").persistent(), "news/+", 0));
    let publishers = others.map(|node| cluster.connect(node, cluster.client_of(node, "publisher")));
    cluster.wait(100);

    cluster.kill(doomed, 0.0);
    for publisher in publishers {
        cluster.clients[publisher].publish(Publish::new(&format!("news/{publisher}"), "new", 0).retained());
    }
    cluster.wait(LEASE + 1000);

    // The other's partition may move, to make room.
    let device = devices.into_iter().find(|&device| !cluster.clients[device].socket.closed).unwrap();
    assert_eq!(cluster.texts(device), ["new", "new"]);
}

#[test]
fn a_late_greeting_does_not_make_a_partition_that_has_moved_take_a_qos_2_message_twice() {
    let mut cluster = three_nodes();
    // It has two partitions, and gives the one with sessions to the next node that joins.
    let giver = cluster.shared_host();
    let source = (giver + 1) % 3;
    let connect = cluster.client_of(giver, "device").persistent();
    let old = cluster.subscriber(giver, connect.clone(), "news", 2);
    let publisher = cluster.connect(source, cluster.client_of(source, "publisher").persistent());
    cluster.wait(100);
    cluster.jam(source, 3, 1500);
    cluster.stall(giver, Thread::Membership, 500);
    cluster.start(3, 2);
    cluster.wait(400);

    cluster.jam(giver, source, 1500);
    cluster.clients[publisher].publish(Publish::new("news", "once", 2));
    cluster.wait_until(|cluster| cluster.is_whole() && cluster.partition_on(3).is_some());
    let new = cluster.send_connect(source, connect, Some(old));
    cluster.wait(3000);

    assert_eq!([cluster.texts(old), cluster.texts(new)].concat(), ["once"]);
}

#[test]
fn qos_0_from_an_outbox_that_has_moved_does_not_come_after_later_messages() {
    let mut cluster = three_nodes();
    cluster.start(3, 2);
    cluster.wait_until(|cluster| cluster.is_whole() && cluster.partition_on(3).is_some());
    // The shared partition is all that it has now, and the newest node is the last to be given it.
    let former = cluster.shared_host();
    let near = (former + 1) % 3;
    let device = cluster.subscriber(3, cluster.client_of(3, "device").persistent(), "news", 0);
    let publisher = cluster.connect(near, cluster.client_of(near, "publisher"));
    cluster.wait(1000);

    cluster.jam(former, 3, 5000);
    cluster.clients[publisher].publish(Publish::new("news", "first", 0).retained());
    cluster.clients[publisher].publish(Publish::new("news", "second", 0));
    cluster.process(former).set_draining(true);
    cluster.wait(8000);

    assert_eq!((cluster.texts(device), cluster.count_lost()), (vec!["second"], 1));
}

#[test]
fn a_node_can_join_after_all_of_a_full_cluster_have_died() {
    let mut cluster = one_node();
    cluster.kill(0, 1.0);
    let mut engine = cluster.engine.state();
    let mut view = View::decode(&engine.keys[VIEW_KEY].bytes).unwrap();
    let dead = view.members[0].clone();
    for other in 1..MAX_MEMBERS as u64 {
        let (incarnation, lease) = (Incarnation(1000 + other), engine.keys[&dead.incarnation.lease_key()].clone());
        engine.keys.insert(incarnation.lease_key(), lease);
        view.add(Member { incarnation, name: format!("other-{other}"), number: view.free_number(), ..dead });
    }
    engine.keys.get_mut(VIEW_KEY).unwrap().bytes = encode(&view).into();
    drop(engine);

    cluster.start(0, 1);

    assert!(cluster.wait_until(|cluster| cluster.is_whole()) < LEASE);
}

#[test]
fn a_partition_stays_with_its_owner_until_the_standby_is_near_the_end_of_the_log() {
    let mut cluster = one_node();
    let device = cluster.subscriber(0, Connect::new("device").persistent(), "news", 1);
    for _ in 0..40 {
        cluster.publish_numbered(device, "news", 1, 0, 1);
        cluster.wait(20);
    }

    cluster.engine.state().replicated_to = 5;
    cluster.start(1, 1);
    cluster.wait(3000);
    assert!(cluster.partition_on(0).is_some() && !cluster.clients[device].is_gone());

    cluster.engine.state().replicated_to = u64::MAX;
    assert!(cluster.wait_until(|cluster| cluster.partition_on(1).is_some()) < 1000);
}

#[test]
fn a_node_that_gets_a_partition_back_does_not_take_its_old_fence_for_a_new_one() {
    let mut cluster = one_node();
    let (me, connect) = (cluster.process(0).roster.routes()[0], Connect::new("device").persistent());
    let old = cluster.subscriber(0, connect.clone(), "news", 1);
    cluster.clients[old].disconnect(None);
    let publisher = cluster.connect(0, Connect::new("publisher"));

    // The heir dies before its fence, and the owner's copy is back at its checkpoint, from before all of the log.
    cluster.start(1, 1);
    cluster.wait_until(|cluster| cluster.process(0).stores().count() == 1);
    cluster.kill(1, 0.0);
    cluster.stall(0, Thread::Partition(0), LEASE);
    cluster.wait(LEASE + 1000);
    cluster.publish_numbered(publisher, "news", 1, 0, 1);
    cluster.wait_until(|cluster| cluster.clients[publisher].session.is_idle());
    let new = cluster.send_connect(0, connect, Some(old));
    cluster.wait(1000);

    assert_eq!(cluster.texts(new), ["0"]);
    assert_eq!(cluster.process(0).roster.routes()[0], me, "the node has had to join again");
}

#[test]
fn a_node_that_is_refused_changes_nothing_in_the_engine() {
    let mut cluster = one_node();
    let state = |cluster: &Cluster| {
        let keys = &cluster.engine.state().keys;
        (keys.len(), keys["view"].number)
    };
    cluster.wait(1000);
    let before = state(&cluster);

    cluster.key.partitions += 1;
    cluster.start(1, 1);
    cluster.wait(3000);
    let now = cluster.now.steady;
    cluster.process(1).begin_stop(now);
    cluster.wait_until(|cluster| cluster.running().count() == 1);

    assert_eq!(state(&cluster), before);
}
