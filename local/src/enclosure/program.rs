//! Starts a program as the leader of a new session, which a Ctrl-C meant for the daemon does not reach.
//!
//! The standard library can enter a cgroup only after a `fork`, which copies the daemon's page tables and costs more
//! than a short job does. On Linux the child here borrows the daemon's memory until it has called `exec`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, ptr};

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, WaitOptions, WaitStatus};

const DEFAULT_PATH: &str = "/usr/bin:/bin";
const MAX_SIGNAL: c_int = 64;

pub struct Program<'a> {
    /// Its name, and then its arguments.
    pub words: Vec<&'a OsStr>,
    pub environment: BTreeMap<&'a OsStr, OsString>,
    pub folder: &'a Path,
    /// Standard input, output and error.
    pub streams: [BorrowedFd<'a>; 3],
    /// More descriptors that it gets, under the same numbers.
    pub inherited: Vec<BorrowedFd<'a>>,
    /// When memory runs out, Linux kills it and its children before other processes.
    pub is_first_oom_victim: bool,
}

impl Program<'_> {
    /// Before `exec`, the child enters cgroups by writing `0` to each of `cgroup_files`. The caller must [`reap`] it.
    pub(super) fn start(&self, cgroup_files: &[File]) -> io::Result<Pid> {
        let file = self.find()?;
        match self.start_as(&file, &self.words, cgroup_files) {
            // As in a shell, a script needs no `#!` line.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                let words = [&["sh".as_ref(), file.as_os_str()], &self.words[1..]].concat();
                self.start_as("/bin/sh".as_ref(), &words, cgroup_files)
            }
            started => started,
        }
    }

    /// By the program's own `PATH` and folder.
    fn find(&self) -> io::Result<PathBuf> {
        let name = self.words[0];
        if name.as_bytes().contains(&b'/') {
            return Ok(name.into());
        }
        let path = self.environment.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
        let mut files = env::split_paths(path).map(|folder| self.folder.join(folder).join(name));
        let found = files.find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok() && file.is_file());
        Ok(found.ok_or(Errno::NOENT)?)
    }

    fn start_as(&self, file: &Path, words: &[&OsStr], cgroup_files: &[File]) -> io::Result<Pid> {
        let variables = self.environment.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
        let (mut error_reader, error_writer) = io::pipe()?;
        let child = Child {
            program: self,
            cgroup_files,
            file: CString::new(file.as_os_str().as_bytes())?,
            folder: CString::new(self.folder.as_os_str().as_bytes())?,
            words: Strings::new(words.iter().map(|word| word.as_bytes().to_vec()))?,
            environment: Strings::new(variables)?,
            error_writer,
        };
        let id = with_signals_blocked(|| fork(&child))?;
        drop(child);
        // A successful `exec` closes the pipe unwritten.
        let mut code = [0; size_of::<c_int>()];
        if error_reader.read_exact(&mut code).is_err() {
            return Ok(id);
        }
        reap(id);
        Err(io::Error::from_raw_os_error(c_int::from_ne_bytes(code)))
    }
}

/// Waits for a child to end.
pub fn reap(child: Pid) -> Option<WaitStatus> {
    Some(rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty())).ok()??.1)
}

/// A list as `execve` takes it.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let owned = strings.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owned.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect(), _owned: owned })
    }
}

/// All that the child needs, made beforehand: it may neither allocate, lock nor panic.
struct Child<'a> {
    program: &'a Program<'a>,
    cgroup_files: &'a [File],
    file: CString,
    folder: CString,
    words: Strings,
    environment: Strings,
    error_writer: PipeWriter,
}

impl Child<'_> {
    fn run(&self) -> ! {
        let Err(error) = self.exec();
        let _ = (&self.error_writer).write(&error.raw_os_error().unwrap_or(libc::EIO).to_ne_bytes());
        // SAFETY: it runs none of the daemon's exit handlers.
        unsafe { libc::_exit(127) }
    }

    fn exec(&self) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        self.cgroup_files.iter().try_for_each(|mut entry_file| entry_file.write_all(b"0"))?;
        rustix::process::chdir(self.folder.as_c_str())?;
        if self.program.is_first_oom_victim {
            // The kernel applies this to the child alone, although it shares our memory. Other systems lack the file.
            let adjustment = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty());
            let _ = adjustment.and_then(|file| rustix::io::write(file, b"1000"));
        }
        for inherited in &self.program.inherited {
            rustix::io::fcntl_setfd(inherited, FdFlags::empty())?;
        }
        // SAFETY: descriptors and signal handlers are this process's own copies, and both lists end with a null.
        unsafe {
            for (number, stream) in (0..).zip(self.program.streams) {
                checked(libc::dup2(stream.as_raw_fd(), number))?;
            }
            for signal in 1..=MAX_SIGNAL {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
            libc::execve(self.file.as_ptr(), self.words.pointers.as_ptr(), self.environment.pointers.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}

/// So that none of the daemon's handlers runs in the child.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}

#[cfg(target_os = "linux")]
fn fork(child: &Child<'_>) -> io::Result<Pid> {
    extern "C" fn enter(child: *mut std::ffi::c_void) -> c_int {
        // SAFETY: this is the reference that `fork` passed, and `fork` is still suspended.
        unsafe { &*child.cast::<Child<'_>>() }.run()
    }
    let mut stack = [MaybeUninit::<u128>::uninit(); 4096];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread is suspended until the child has called `exec` or exited, and the child writes only to
    // `stack` and to this thread's `errno`.
    let id = unsafe {
        libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, ptr::from_ref(child).cast_mut().cast())
    };
    Pid::from_raw(checked(id)?).ok_or_else(|| Errno::CHILD.into())
}

#[cfg(not(target_os = "linux"))]
fn fork(child: &Child<'_>) -> io::Result<Pid> {
    // SAFETY: the child makes only calls that are safe between `fork` and `exec`.
    Ok(Pid::from_raw(checked(unsafe { libc::fork() })?).unwrap_or_else(|| child.run()))
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
