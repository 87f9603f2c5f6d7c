//! One node or one server of the engine fails.

use crate::support::mqtt::{Connect, Message};
use crate::support::{Cluster, Signal};

#[test]
fn a_session_outlives_each_node_and_its_disk() {
    let Some(mut cluster) = Cluster::start("") else { return };
    let meter = Connect::new("meter").persistent();
    meter.to(&cluster[0]).subscribed("cmd", 1).disconnect();
    for victim in 0..3 {
        cluster[victim].client("operator").publish(Message::new("cmd", victim.to_string()).qos(1));
        cluster.stop(victim, Signal::KILL);
        cluster.wipe(victim);
        cluster.wait_until_at_rest();
        let mut meter = meter.to(&cluster[(victim + 1) % 3]);
        meter.expect(&[&victim.to_string()]);
        meter.disconnect();
        cluster.start_again(victim);
        cluster.wait_until_at_rest();
    }
}
