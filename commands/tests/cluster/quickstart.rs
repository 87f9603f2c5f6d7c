//! The cluster on one machine of `docs/cluster.md`, run from that very text.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::support::{ReservedPort, rusquitto};

/// Nothing outlives the script, even if it fails or takes too long.
const BEFORE: &str = "set -e; trap 'kill -9 $(jobs -p)' EXIT; trap 'exit 1' TERM\n";
const BETWEEN: &str =
    "until [ $(grep -l ' listening ' [0-9]*.log | wc -l) = 3 ] && ! grep -L 'joined the cluster' [0-9]*.log | grep -q .
    do sleep 0.1; done\n";

#[test]
fn the_commands_of_the_docs_make_a_cluster_that_outlives_a_node() {
    if !Engine::is_installed() {
        return;
    }
    let mut blocks = include_str!("../../../docs/cluster.md").split("```").filter_map(|it| it.strip_prefix("sh\n"));
    let mut script = [BEFORE, blocks.next().unwrap(), BETWEEN, blocks.next().unwrap()].concat();
    let ports = ["4222", "1883", "2883", "3883"].map(|usual| (usual, ReservedPort::new()));
    for (index, (usual, _)) in ports.iter().enumerate() {
        script = script.replace(usual, &format!("<{index}>"));
    }
    for (index, (_, port)) in ports.iter().enumerate() {
        script = script.replace(&format!("<{index}>"), &port.number.to_string());
    }
    let (dir, binary) = (TempDir::new().unwrap(), rusquitto());
    let path = format!("{}:{}", Path::new(binary.get_program()).parent().unwrap().display(), env!("PATH"));

    let printed =
        run(Command::new("timeout").args(["50", "bash", "-c", &script]).env("PATH", path).current_dir(dir.path()))
            .expect_code(0);

    assert!(printed.stdout.starts_with("open\n"), "{}", printed.stdout);
    assert!(ports[1..].iter().all(|(_, port)| printed.stdout.contains(&format!("node-{}", port.number))));
}
