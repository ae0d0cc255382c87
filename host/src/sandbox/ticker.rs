//! Interrupts running plugins at intervals, so that they look at the clock. While none runs, it sleeps.
//!
//! A call sets a timer rather than waking the ticker's thread, which would compete with it for a core.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use rustix::io::retry_on_intr;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use wasmtime::Engine;

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

struct Shared {
    timer: OwnedFd,
    is_set: AtomicBool,
    running: AtomicUsize,
    stopped: AtomicBool,
}

impl Shared {
    fn set_timer(&self) {
        if !self.is_set.swap(true, SeqCst) {
            let once = Itimerspec { it_interval: Timespec::default(), it_value: TICK };
            timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("the timer and its time are valid");
        }
    }
}

pub struct Ticker(Arc<Shared>);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let shared = Arc::new(Shared { timer, is_set: false.into(), running: 0.into(), stopped: false.into() });
        let seen = shared.clone();
        thread::Builder::new().name("plugin-ticker".into()).spawn(move || {
            loop {
                retry_on_intr(|| rustix::io::read(&seen.timer, &mut [0; 8])).expect("the timer can be read");
                engine.increment_epoch();
                // Cleared first, so that a call or a stop which is not seen below sets the timer itself.
                seen.is_set.store(false, SeqCst);
                if seen.stopped.load(SeqCst) {
                    break;
                }
                if seen.running.load(SeqCst) > 0 {
                    seen.set_timer();
                }
            }
        })?;
        Ok(Self(shared))
    }

    pub fn tick(&self) -> Ticking<'_> {
        self.0.running.fetch_add(1, SeqCst);
        self.0.set_timer();
        Ticking(&self.0)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.0.stopped.store(true, SeqCst);
        self.0.set_timer();
    }
}

/// Keeps the ticker awake.
pub struct Ticking<'a>(&'a Shared);

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
