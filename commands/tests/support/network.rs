//! Machines that can be cut off from each other, as network namespaces. They have no names and no link to the real
//! network, so they are gone with the process, however that ends.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{self, Command};
use std::sync::Arc;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Process, run};

/// No interface has it, so what is sent there is lost in silence.
const NOWHERE: &str = "02:00:00:00:00:01";

/// Where a server runs.
#[derive(Clone)]
pub struct Host {
    pub address: Ipv4Addr,
    namespace: Option<Arc<File>>,
}

impl Host {
    pub const LOCAL: Self = Self { address: Ipv4Addr::LOCALHOST, namespace: None };

    /// Makes `count` hosts on one switch, and runs `test` on one more, with the threads that it starts.
    pub fn with_network(count: u8, test: impl FnOnce(Vec<Host>)) {
        let (switch, hosts) = (Self::new(254), Vec::from_iter((1..=count).map(Self::new)));
        switch.ip("link add name switch up type bridge");
        switch.ip(&format!("address add {}/24 dev switch", switch.address));
        for (index, host) in hosts.iter().enumerate() {
            let namespace = format!("/proc/{}/fd/{}", process::id(), host.namespace.as_ref().unwrap().as_raw_fd());
            switch
                .ip(&format!("link add name port{index} up master switch type veth peer name eth0 netns {namespace}"));
            host.ip(&format!("address add {}/24 dev eth0", host.address));
            host.ip("link set eth0 up");
        }
        switch.within(|| test(hosts));
    }

    fn new(number: u8) -> Self {
        let holder = Process::spawn(Command::new("unshare").args(["--net", "sh", "-c", "echo made; exec cat"]));
        holder.stdout.wait_for("made");
        let namespace = File::open(format!("/proc/{}/ns/net", holder.id())).unwrap();
        let host = Self { address: Ipv4Addr::new(192, 0, 2, number), namespace: Some(namespace.into()) };
        host.ip("link set lo up");
        host
    }

    /// The sockets and the processes that `work` makes are this host's.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(namespace) = &self.namespace else { return work() };
        let enter = |it: &File| move_into_link_name_space(it.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        let before = File::open("/proc/thread-self/ns/net").unwrap();
        enter(namespace);
        let outcome = work();
        enter(&before);
        outcome
    }

    pub fn cut_from(&self, other: &Host) {
        for (from, to) in [(self, other), (other, self)] {
            from.ip(&format!("neighbour replace {} lladdr {NOWHERE} nud permanent dev eth0", to.address));
        }
    }

    pub fn join_to(&self, other: &Host) {
        for (from, to) in [(self, other), (other, self)] {
            from.ip(&format!("neighbour delete {} dev eth0", to.address));
        }
    }

    #[track_caller]
    fn ip(&self, arguments: &str) {
        assert!(self.namespace.is_some(), "the real network is not to be changed");
        self.within(|| run(Command::new("ip").args(arguments.split(' ')))).expect_code(0);
    }
}
