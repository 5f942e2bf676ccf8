//! Lines of the log are written by a thread of their own, so that a stopped terminal or a slow disk holds up nothing.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

/// Lines that come while this much is waiting are dropped, and counted.
const MOST_QUEUED_BYTES: usize = 8 << 20;

enum Task {
    Write(Arc<File>, Vec<u8>),
    Confirm(mpsc::Sender<()>),
}

static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);
static QUEUE: LazyLock<mpsc::Sender<Task>> = LazyLock::new(|| {
    let (queue, tasks) = mpsc::channel();
    std::thread::spawn(move || tasks.into_iter().for_each(perform));
    queue
});

fn perform(task: Task) {
    match task {
        Task::Write(file, line) => {
            (&*file).write_all(&line).ok();
            let is_last = QUEUED_BYTES.fetch_sub(line.len(), Relaxed) == line.len();
            if is_last && let dropped @ 1.. = DROPPED_LINES.swap(0, Relaxed) {
                tracing::warn!("{dropped} lines of the log were dropped, because it could not be written");
            }
        }
        Task::Confirm(done) => drop(done.send(())),
    }
}

#[derive(Clone)]
pub struct QueuedWriter(pub Arc<File>);

impl Write for QueuedWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if QUEUED_BYTES.load(Relaxed) < MOST_QUEUED_BYTES {
            QUEUED_BYTES.fetch_add(line.len(), Relaxed);
            QUEUE.send(Task::Write(self.0.clone(), line.to_vec())).ok();
        } else {
            DROPPED_LINES.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Before the process exits: waits a moment for what is queued, since the log may be the very thing that is stuck.
pub fn drain() {
    let (done, confirmation) = mpsc::channel();
    QUEUE.send(Task::Confirm(done)).ok();
    confirmation.recv_timeout(Duration::from_millis(400)).ok();
}
