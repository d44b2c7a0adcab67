//! One line of progress on standard error, for long work and on a terminal only.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stepsize::Observer;

/// Quick work shows nothing.
const FIRST_DRAWN: Duration = Duration::from_millis(400);
const REDRAWN: Duration = Duration::from_millis(100);
const BAR: usize = 30;
const CLEAR: &str = "\r\x1b[K";

pub struct Progress {
    /// When to draw next, if ever, and whether a line is showing.
    state: Mutex<(Option<Instant>, bool)>,
}

impl Progress {
    pub fn new() -> Self {
        Self { state: Mutex::new((stderr().is_terminal().then(|| Instant::now() + FIRST_DRAWN), false)) }
    }

    /// Wipes the line, before anything else is printed.
    pub fn clear(&self) {
        if self.state.lock().is_ok_and(|mut state| std::mem::take(&mut state.1)) {
            write!(stderr(), "{CLEAR}").ok();
        }
    }
}

impl Observer for Progress {
    fn proceed(&self, task: &str, done: u64, total: u64) -> bool {
        if let Ok(mut state) = self.state.lock()
            && state.0.is_some_and(|due| due <= Instant::now())
        {
            *state = (Some(Instant::now() + REDRAWN), true);
            let share = (done as f64 / total.max(1) as f64).min(1.0);
            let bar = "━".repeat((share * BAR as f64) as usize);
            write!(stderr(), "{CLEAR}{task:<12} {bar:·<BAR$} {:3.0}%", 100.0 * share).ok();
        }
        true
    }
}
