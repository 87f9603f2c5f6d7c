//! Child processes that never outlive their test, and are never waited for without a deadline.

use std::io::{Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `command` to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).wait()
}

#[track_caller]
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut process = Process::spawn(command);
    let (mut stdin, input) = (process.take_stdin(), input.as_ref().to_vec());
    thread::spawn(move || stdin.write_all(&input));
    process.wait()
}

#[derive(Debug)]
pub struct Finished {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// A running program whose output is collected. Dropping it kills the program.
pub struct Process {
    child: Child,
    pub stdout: Stream,
    pub stderr: Stream,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = Stream::collect(child.stdout.take().unwrap());
        let stderr = Stream::collect(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("stdin is taken once")
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.id() as i32).unwrap();
        kill_process(pid, signal).unwrap();
        // Its threads stop one by one, and the last could still answer what the test sends next.
        if signal == Signal::STOP {
            waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        }
    }

    /// Closes its stdin and waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        drop(self.child.stdin.take());
        let (stdout, stderr) = (self.stdout.wait_for_end(), self.stderr.wait_for_end());
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- stderr of process {} ---\n{}", self.id(), self.stderr.text());
        }
    }
}

/// All that a program has written to one of its outputs.
pub struct Stream(Arc<(Mutex<Collected>, Condvar)>);

#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    ended: bool,
}

impl Stream {
    fn collect(mut pipe: impl Read + Send + 'static) -> Self {
        let shared = Arc::new((Mutex::new(Collected::default()), Condvar::new()));
        let stream = Self(Arc::clone(&shared));
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                shared.0.lock().unwrap().bytes.extend(&buffer[..length]);
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().ended = true;
            shared.1.notify_all();
        });
        stream
    }

    /// What has come so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().bytes).into_owned()
    }

    /// The first whole line that holds `needle`, however long ago it came.
    #[track_caller]
    pub fn wait_for(&self, needle: &str) -> String {
        self.wait_for_nth(needle, 1)
    }

    /// Likewise the `n`th such line, counted from 1.
    #[track_caller]
    pub fn wait_for_nth(&self, needle: &str, n: usize) -> String {
        self.wait_for_line(&format!("line {n} with {needle:?}"), n, |line| line.contains(needle))
    }

    #[track_caller]
    pub fn wait_for_line(&self, what: &str, n: usize, wanted: impl Fn(&str) -> bool) -> String {
        self.wait_until(what, |text, _| {
            let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            whole_lines.filter(|line| wanted(line)).nth(n - 1).map(str::to_owned)
        })
    }

    #[track_caller]
    fn wait_for_end(&self) -> String {
        self.wait_until("the end", |text, ended| ended.then(|| text.to_owned()))
    }

    #[track_caller]
    fn wait_until(&self, what: &str, find: impl Fn(&str, bool) -> Option<String>) -> String {
        let deadline = Instant::now() + PATIENCE;
        let mut collected = self.0.0.lock().unwrap();
        loop {
            if let Some(found) = find(&String::from_utf8_lossy(&collected.bytes), collected.ended) {
                return found;
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if collected.ended || left.is_zero() {
                // Panicking with the lock held would poison it.
                drop(collected);
                panic!("{what} never came; the output was:\n{}", self.text());
            }
            collected = self.0.1.wait_timeout(collected, left).unwrap().0;
        }
    }
}
