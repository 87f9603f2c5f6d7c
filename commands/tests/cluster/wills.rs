//! The wills of clients whose node dies or is restarted.

use super::traffic::Traffic;
use super::*;
use crate::support::cluster::EVICTED;

struct Device {
    connect: Connect,
    client: Client,
}

impl Device {
    /// Its will is its client id.
    fn new(node: &Broker, client_id: &str, is_persistent: bool) -> Self {
        let connect = Connect::new(client_id).will(Message::new("wills", client_id).qos(2));
        let connect = if is_persistent { connect.persistent() } else { connect };
        Self { client: reconnect(node, &connect), connect }
    }

    /// Six, of which half have lasting sessions.
    fn several(node: &Broker, stem: &str) -> Vec<Self> {
        client_ids(stem).iter().enumerate().map(|(index, id)| Self::new(node, id, index % 2 == 0)).collect()
    }

    /// Connects to `node` if its connection has ended.
    fn stay_connected(&mut self, node: &Broker) {
        self.client.send([0xC0, 0]);
        if self.client.next() != Packet::PingResp {
            self.client = reconnect(node, &self.connect);
        }
    }
}

/// These have to have come, once each, and no others.
#[track_caller]
fn expect_wills(node: &Broker, client_ids: &[String]) {
    let mut watcher = resume(node, "watcher");
    let mut heard = Vec::from_iter(client_ids.iter().map(|_| watcher.receive().text().to_owned()));
    heard.sort_unstable();
    assert_eq!(heard, client_ids);
    node.client("prober").publish(Message::new("wills", "no more").qos(2));
    watcher.expect(&["no more"]);
    leave_for_now(watcher, "wills");
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn the_wills_of_a_dead_nodes_clients_go_out_once() {
    let Some(mut cluster) = Cluster::start("persistence.will_grace = '100ms'") else { return };
    leave_session(&cluster[0], "watcher", "wills");
    for victim in NODES {
        let stem = format!("plug-{victim}");
        let _connected = Device::several(&cluster[victim], &stem);

        without(&mut cluster, victim, |cluster| expect_wills(&cluster[after(victim)], &client_ids(&stem)));
    }
    expect_wills(&cluster[0], &[]);
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn clients_that_return_in_time_after_their_nodes_death_have_no_will_published() {
    let Some(mut cluster) = Cluster::start("persistence.will_grace = '1h'") else { return };
    leave_session(&cluster[0], "watcher", "wills");
    let mut devices = Vec::from_iter(NODES.flat_map(|node| Device::several(&cluster[node], &format!("plug-{node}"))));
    let _lost = Device::new(&cluster[0], "never returns", false);

    for victim in NODES {
        cluster.stop(victim, Signal::KILL);
        // The first returns before the others know of the death, and some after.
        devices.iter_mut().step_by(2).for_each(|device| device.stay_connected(&cluster[after(victim)]));
        cluster.wait_until_at_rest();
        devices.iter_mut().for_each(|device| device.stay_connected(&cluster[after(victim)]));
        cluster.start_again(victim);
        cluster.wait_until_at_rest();
        devices.iter_mut().for_each(|device| device.stay_connected(&cluster[victim]));
    }
    expect_wills(&cluster[0], &[]);

    // With no grace, a restart brings out every will that is still armed.
    devices.into_iter().for_each(|device| device.client.disconnect());
    NODES.for_each(|node| cluster.stop(node, Signal::TERM));
    cluster.set(1, "persistence.will_grace=0");
    cluster.start_again(1);
    cluster.wait_until_at_rest();
    expect_wills(&cluster[1], &["never returns".into()]);
}

#[test]
#[ignore = "long: it waits for a cluster to recover"]
fn draining_and_restarting_each_node_in_turn_loses_nothing_and_publishes_no_will() {
    let Some(mut cluster) = Cluster::start("server.will_on_shutdown = false\npersistence.will_grace = 0") else {
        return;
    };
    leave_session(&cluster[0], "watcher", "wills");
    let mut devices = Vec::from_iter(NODES.flat_map(|node| Device::several(&cluster[node], &format!("plug-{node}"))));
    let traffic = Traffic::new(&cluster);

    traffic.run(|| {
        for node in NODES {
            cluster[node].ctl(&["drain", "--over", "100ms", "--wait"]);
            cluster[node].http("GET /readyz", "", "").expect(503);
            devices.iter_mut().for_each(|device| device.stay_connected(&cluster[after(node)]));
            traffic.wait_until_served();
            cluster.restart(node, Signal::TERM);
            devices.iter_mut().for_each(|device| device.stay_connected(&cluster[node]));
            traffic.wait_until_served();
        }
    });

    expect_wills(&cluster[0], &[]);
    NODES.for_each(|node| assert!(!cluster[node].log().contains(EVICTED), "a node has left without saying so"));
}
