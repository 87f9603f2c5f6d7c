//! The store's thread, which is the only one that waits for the disk.

use std::time::Duration;

use crossbeam_utils::sync::Parker;

use crate::mesh::LinkFaults;
use crate::runtime::Next;
use crate::server::clock::SystemClock;
use crate::server::driver::StoreDriver;
use crate::server::hub::Hub;
use crate::store::{Store, StoreError};

/// Keeps a wait within what the clock can express.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The clock is all that the store needs of its host.
impl LinkFaults for SystemClock {}

pub(super) fn run(hub: &Hub, store: Store, parker: &Parker) -> Result<(), StoreError> {
    let _guard = super::AbortOnPanic;
    let (mut driver, mut clock) = (StoreDriver::new(store), hub.clock);
    while let Next::Wait(wait) = driver.pass(&hub.channels, &mut clock) {
        self::wait(parker, wait);
    }
    driver.close(&hub.channels, &mut clock)
}

pub(super) fn wait(parker: &Parker, time: Duration) {
    if !time.is_zero() {
        parker.park_timeout(time.min(LONGEST_WAIT));
    }
}
