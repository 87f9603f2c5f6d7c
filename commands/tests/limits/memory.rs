//! The default budgets under a cap on the process's memory.

use std::process::Command;

use super::*;

const LOWERED: &str = "lowered the default budgets to fit the memory cap";

/// Under 160 MiB of the limit that this flag of `ulimit` sets.
fn capped(flag: &str, settings: &str) -> Broker {
    Setup::new(settings).start_through(|serve| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {flag} {} && exec \"$@\"", 160 << 10), "sh"]);
        shell.arg(serve.get_program()).args(serve.get_args());
        shell
    })
}

#[test]
#[ignore = "long: it moves much data"]
fn queues_give_way_before_the_cap_is_reached_also_after_a_reload() {
    for (flag, source) in [("-d", "RLIMIT_DATA"), ("-v", "RLIMIT_AS")] {
        let broker = capped(flag, "");
        broker.wait_for_log_with(&[LOWERED, "cap=\"160 MiB\"", source, "max_queued_bytes=\"24 MiB\""]);
        broker.reload_with("limits.max_qos = 1");
        for n in 0..4 {
            Connect::new(&format!("away-{n}")).persistent().to(&broker).subscribed(&format!("t/{n}"), 1).disconnect();
        }

        let mut publisher = broker.client("publisher");
        for n in 0..2000 {
            publisher.publish(Message::new(&format!("t/{}", n % 4), vec![7; 100_000]).qos(1));
        }

        let status = broker.ctl_json(&["status"]);
        assert!(status["dropped"]["max_queued_bytes"].as_u64().unwrap() > 1500, "{source}: {status}");
    }
}

#[test]
fn the_log_names_only_the_budgets_that_were_left_to_their_defaults() {
    let line = capped("-d", "[limits]\nmax_queued_bytes = '1 GiB'\nmax_incoming_bytes = 0").wait_for_log(LOWERED);

    assert!(line.ends_with("source=RLIMIT_DATA max_retained_bytes=\"12 MiB\""), "{line}");
}
