//! Two mount points, each with a shared group of the same name and filter.

use std::collections::BTreeSet;

use super::*;
use crate::support::Signal;
use crate::support::mqtt::Property::ReceiveMaximum;

const GROUP: &str = "$share/workers/jobs";
const EACH: usize = 100;

#[test]
fn each_mount_points_group_keeps_its_own_jobs_whoever_comes_in_elsewhere() {
    Layout::lone().for_each(story);
}

#[test]
#[ignore = "long: it restarts a cluster"]
fn so_it_does_in_a_cluster() {
    story(Layout::Cluster);
}

fn settings(south: &str) -> String {
    let listener = |name, keys: &str| format!("[[listener]]\nname = '{name}'\nurl = 'mqtt://127.0.0.1:0'\n{keys}\n");
    let mounted = |name, prefix| listener(name, &format!("mount_point = '{prefix}'"));
    listener("all", "") + &mounted("north", "north/") + &mounted("south", south)
}

fn story(layout: Layout) {
    let Some(site) = Site::start(layout, |_| Setup::new(&settings("south/"))) else { return };
    let [ann, bob] = [Connect::new("ann").persistent(), Connect::new("bob").persistent().level(4)];
    site[0].enter("north", &ann).subscribed(GROUP, 1).disconnect();
    site[1].enter("south", &bob).subscribed(GROUP, 1).disconnect();
    let publisher = Connect::new("publisher");
    site[2].enter("north", &publisher).publish_all(numbered("jobs", 0..EACH));
    site[0].enter("all", &publisher).publish_all(numbered("south/jobs", EACH..2 * EACH));

    // A clean member that has no mount point joins by the whole name, and is killed with jobs in its hands.
    let visitor = Connect::new("visitor").with(ReceiveMaximum(5));
    let mut visitor = site[1].enter("all", &visitor).subscribed("$share/workers/north/jobs", 1);
    (0..5).for_each(|_| assert_eq!(visitor.receive_unacknowledged().topic, "north/jobs"));
    let site = site.restart_in_turn(Signal::KILL);
    wait_for_backlogs(&site, [EACH, EACH]);

    // Under another mount point, a member leaves its group's jobs to the others.
    let mut stray = site[2].enter("south", &ann);
    expect_only_new(&mut stray);
    let mut helper = site[0].enter("north", &Connect::new("helper")).subscribed(GROUP, 1);
    expect_jobs(&mut helper, 0..EACH);
    for qos in [0, 1] {
        let mut publisher = site[1].enter("north", &publisher);
        numbered("jobs", 0..10).for_each(|job| publisher.publish(job.qos(qos)));
        expect_jobs(&mut helper, 0..10);
    }
    wait_for_backlogs(&site, [0, EACH]);

    // The same holds while a reload has moved the mount point from under it.
    site.reload_with("rusquitto.toml", &settings("elsewhere/"));
    stray.expect_disconnect(0x98);
    expect_only_new(&mut site[0].enter("south", &bob));
    site.reload_with("rusquitto.toml", &settings("south/"));
    expect_jobs(&mut site[2].enter("south", &bob), EACH..2 * EACH);

    helper.disconnect();
    let mut ann = site[1].enter("north", &ann);
    drop(site[2].enter("north", &Connect::new("doomed").will(Message::new("jobs", "7").qos(1))));
    expect_jobs(&mut ann, 7..8);
}

/// In any order, since jobs that are handed back can follow later ones.
#[track_caller]
fn expect_jobs(member: &mut Client, numbers: Range<usize>) {
    let jobs = Vec::from_iter(numbers.clone().map(|_| member.receive()));
    assert!(jobs.iter().all(|job| job.topic == "jobs"), "{jobs:?}");
    let done = BTreeSet::from_iter(jobs.iter().map(|job| job.text().parse::<usize>().unwrap()));
    assert_eq!(done, BTreeSet::from_iter(numbers));
    member.ping();
}

/// It gets what it subscribes to here, and nothing before that.
#[track_caller]
fn expect_only_new(client: &mut Client) {
    assert_eq!(client.subscribe("echo", 0), 0);
    client.publish(Message::new("echo", "here"));
    client.expect(&["here"]);
}

#[track_caller]
fn wait_for_backlogs(site: &Site, [north, south]: [usize; 2]) {
    eventually(&format!("the backlogs are {north} and {south}"), || {
        let groups = site[0].ctl_json(&["groups"])["groups"].take();
        let has = |mount: &str, jobs: usize| {
            let is_it = |it: &&Value| it["filter"] == format!("$share/workers/{mount}/jobs");
            groups.as_array().unwrap().iter().find(is_it).is_some_and(|it| it["queued_messages"] == jobs)
        };
        has("north", north) && has("south", south)
    });
}
