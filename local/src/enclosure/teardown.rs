//! Freeze, kill everything, thaw, wait, remove. Frozen processes cannot fork, so none escapes the kill.

use std::time::{Duration, Instant};
use std::{io, thread};

/// A freeze can hang on a process with a signal pending. Thawing lets it take the signal.
const REFREEZE_AFTER: Duration = Duration::from_secs(10);
const GIVE_UP_AFTER: Duration = Duration::from_mins(1);
const KILL_AGAIN_AFTER: Duration = Duration::from_millis(100);
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// The processes of an enclosure and of those inside it. One that does not exist is empty and frozen.
pub trait Processes {
    /// Begins or goes on freezing, and says whether all are frozen now.
    fn freeze(&self) -> io::Result<bool>;
    fn thaw(&self) -> io::Result<()>;
    /// Whether [`kill`](Self::kill) also catches a process that is forking.
    fn kills_without_freezing(&self) -> bool;
    fn kill(&self) -> io::Result<()>;
    fn is_empty(&self) -> io::Result<bool>;
    fn remove(&self) -> io::Result<()>;
}

/// Sleeps, and returns the time since the freeze or teardown began.
pub trait Sleep: FnMut(Duration) -> Duration {}
impl<S: FnMut(Duration) -> Duration> Sleep for S {}

pub fn real_sleep() -> impl Sleep {
    let began = Instant::now();
    move |pause| {
        thread::sleep(pause);
        began.elapsed()
    }
}

pub fn freeze(processes: &dyn Processes, sleep: impl Sleep) -> io::Result<()> {
    let mut waiter = Waiter { sleep, waited: Duration::ZERO };
    while !waiter.until(REFREEZE_AFTER, || processes.freeze())? {
        if waiter.waited >= GIVE_UP_AFTER {
            return Err(timed_out("would not freeze"));
        }
        processes.thaw()?;
        waiter.pause(LONGEST_PAUSE);
    }
    Ok(())
}

pub fn tear_down(processes: &dyn Processes, sleep: impl Sleep) -> io::Result<()> {
    let mut waiter = Waiter { sleep, waited: Duration::ZERO };
    loop {
        match attempt(processes, &mut waiter) {
            Ok(true) => return Ok(()),
            failed if waiter.waited >= GIVE_UP_AFTER => return failed.and(Err(timed_out("would not die"))),
            // Removal is refused for a moment while the last process exits.
            _ => waiter.pause((waiter.waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
        }
    }
}

fn attempt(processes: &dyn Processes, waiter: &mut Waiter<impl Sleep>) -> io::Result<bool> {
    if !processes.is_empty()? {
        if processes.kills_without_freezing() {
            processes.kill()?;
        } else {
            // The kill is sent even if the freeze hangs: it leaves fewer for the next attempt.
            let killed = waiter.until(REFREEZE_AFTER, || processes.freeze()).and_then(|_| processes.kill());
            processes.thaw().and(killed)?;
        }
        if !waiter.until(KILL_AGAIN_AFTER, || processes.is_empty())? {
            return Ok(false);
        }
    }
    processes.remove().map(|()| true)
}

fn timed_out(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("some processes {what} within {} s", GIVE_UP_AFTER.as_secs()))
}

struct Waiter<S> {
    sleep: S,
    waited: Duration,
}

impl<S: Sleep> Waiter<S> {
    fn pause(&mut self, pause: Duration) {
        self.waited = (self.sleep)(pause);
    }

    fn until(&mut self, limit: Duration, mut is_done: impl FnMut() -> io::Result<bool>) -> io::Result<bool> {
        let began = self.waited;
        while !is_done()? {
            let so_far = self.waited - began;
            if so_far >= limit {
                return Ok(false);
            }
            self.pause((so_far / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    /// A job that outruns every kill unless it is frozen, and whose first freezes hang.
    #[derive(Default)]
    struct Forker {
        hanging_freezes: Cell<u32>,
        frozen: Cell<bool>,
        killed: Cell<bool>,
        now: Cell<Duration>,
        steps: RefCell<Vec<(u64, &'static str)>>,
    }

    impl Forker {
        fn hanging(times: u32) -> Self {
            Self { hanging_freezes: times.into(), ..Self::default() }
        }

        fn sleep(&self) -> impl Sleep {
            let began = self.now.get();
            move |pause| {
                self.now.update(|now| now + pause);
                self.now.get() - began
            }
        }

        fn note(&self, step: &'static str) {
            let mut steps = self.steps.borrow_mut();
            if steps.last().is_none_or(|last| last.1 != step) {
                steps.push((self.now.get().as_secs(), step));
            }
        }
    }

    impl Processes for Forker {
        fn freeze(&self) -> io::Result<bool> {
            self.note("freeze");
            self.frozen.set(self.hanging_freezes.get() == 0);
            Ok(self.frozen.get())
        }

        fn thaw(&self) -> io::Result<()> {
            self.note("thaw");
            self.frozen.set(false);
            self.hanging_freezes.update(|left| left.saturating_sub(1));
            Ok(())
        }

        fn kills_without_freezing(&self) -> bool {
            false
        }

        fn kill(&self) -> io::Result<()> {
            self.note("kill");
            self.killed.set(self.frozen.get());
            Ok(())
        }

        fn is_empty(&self) -> io::Result<bool> {
            Ok(self.killed.get() && !self.frozen.get())
        }

        fn remove(&self) -> io::Result<()> {
            self.note("remove");
            Ok(())
        }
    }

    #[test]
    fn a_hung_freeze_is_thawed_and_tried_again_after_ten_seconds() {
        let job = Forker::hanging(1);
        tear_down(&job, job.sleep()).unwrap();
        let second_try = [(10, "freeze"), (10, "kill"), (10, "thaw"), (10, "remove")];
        assert_eq!(job.steps.borrow()[..3], [(0, "freeze"), (10, "kill"), (10, "thaw")]);
        assert_eq!(job.steps.borrow()[3..], second_try);
    }

    #[test]
    fn after_a_minute_the_failure_is_reported_and_a_later_try_can_succeed() {
        let job = Forker::hanging(8);
        let error = tear_down(&job, job.sleep()).unwrap_err();
        assert_eq!(error.to_string(), "some processes would not die within 60 s");
        assert!(matches!(job.steps.borrow().last(), Some((60..=61, "thaw"))));
        tear_down(&job, job.sleep()).unwrap();
        assert_eq!(job.steps.borrow().last().unwrap().1, "remove");
    }

    #[test]
    fn suspending_also_gets_past_a_hung_freeze_and_gives_up_in_the_end() {
        let job = Forker::hanging(1);
        freeze(&job, job.sleep()).unwrap();
        assert_eq!(*job.steps.borrow(), [(0, "freeze"), (10, "thaw"), (10, "freeze")]);
        let job = Forker::hanging(u32::MAX);
        assert_eq!(freeze(&job, job.sleep()).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
