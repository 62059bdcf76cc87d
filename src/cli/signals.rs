//! What SIGINT, SIGTERM and SIGHUP do. Nothing is set up until a command needs it.

use std::ffi::c_int;
use std::sync::Once;

use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Interrupt;

static DIVERSION: Mutex<Option<Interrupt>> = Mutex::new(None);
static LAST_WISH: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

/// Has the next signal raise `interrupt` and not end the process. A second one still does.
pub fn divert(interrupt: Option<Interrupt>) {
    let is_needed = interrupt.is_some();
    *DIVERSION.lock() = interrupt;
    if is_needed {
        watch();
    }
}

/// Runs `wish` if a signal is about to end the process.
pub fn before_dying(wish: impl FnOnce() + Send + 'static) {
    *LAST_WISH.lock() = Some(Box::new(wish));
    watch();
}

fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        let (ready, is_ready) = std::sync::mpsc::channel::<()>();
        // If either step fails, signals simply end the process.
        let _ = std::thread::Builder::new().name("settee-signals".into()).spawn(move || {
            let signals =
                Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)));
            drop(ready);
            signals.map(|mut signals| signals.forever().for_each(handle))
        });
        let _ = is_ready.recv();
    });
}

fn handle(signal: c_int) {
    if let Some(interrupt) = DIVERSION.lock().take() {
        return interrupt.raise();
    }
    if let Some(wish) = LAST_WISH.lock().take() {
        wish();
    }
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// As under `nohup`, or in a script's background job.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
