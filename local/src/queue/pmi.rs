//! The process manager's side of the PMI-1 wire protocol, through which the ranks of an MPI program find each other.
//!
//! A request is one line of `key=value` words, and gets one line back.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::watch;

use super::outcome::Fault;
use crate::threads::lock;

const KEY_BYTES: usize = 64;
const VALUE_BYTES: usize = 1024;
const LINE_BYTES: u64 = 2048;
const KEYS_PER_RANK: usize = 1024;

/// What the ranks of one run share.
pub struct Pmi {
    /// MPICH also names shared memory after it.
    name: String,
    ranks: u32,
    values: Mutex<HashMap<String, String>>,
    barrier: watch::Sender<Barrier>,
}

#[derive(Default)]
struct Barrier {
    /// Over all rounds.
    arrivals: u64,
    /// A rank has exited, so no round can be completed any more.
    is_broken: bool,
}

/// The protocol state of one rank.
#[derive(Default)]
pub struct Session {
    needs_finalize: bool,
}

impl Pmi {
    pub fn new(nodes: u32, ranks_per_node: u32) -> Self {
        let mapping = ("PMI_process_mapping".to_owned(), format!("(vector,(0,{nodes},{ranks_per_node}))"));
        Self {
            name: format!("nodetide_{:x}", fastrand::u64(..)),
            ranks: nodes * ranks_per_node,
            values: Mutex::new([mapping].into()),
            barrier: watch::Sender::default(),
        }
    }

    /// Returns only if the run must end.
    pub async fn serve(&self, socket: UnixStream, session: &mut Session) -> Fault {
        let (mut socket, mut line) = (BufReader::with_capacity(LINE_BYTES as usize, socket), Vec::new());
        while (&mut socket).take(LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
            let Some(request) = line.strip_suffix(b"\n").and_then(|request| str::from_utf8(request).ok()) else {
                return protocol_fault("sent a PMI request that is not a short line of text");
            };
            match self.answer(request, session).await {
                // If the rank has gone, its exit says why.
                Ok(reply) => drop(socket.write_all(format!("cmd={reply}\n").as_bytes()).await),
                Err(fault) => return fault,
            }
            line.clear();
        }
        std::future::pending().await
    }

    /// For a rank that exited with code 0.
    pub fn leave(&self, session: &Session) -> Result<(), Fault> {
        self.barrier.send_modify(|barrier| barrier.is_broken = true);
        if session.needs_finalize && self.ranks > 1 {
            Err(protocol_fault("exited without calling MPI_Finalize"))
        } else {
            Ok(())
        }
    }

    async fn answer(&self, request: &str, session: &mut Session) -> Result<String, Fault> {
        let word = |key| field(request, key).unwrap_or_default();
        Ok(match word("cmd") {
            "init" => {
                session.needs_finalize = word("pmi_version") == "1";
                let code = if session.needs_finalize { 0 } else { -1 };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={code}")
            }
            "get_maxes" => format!("maxes rc=0 kvsname_max=256 keylen_max={KEY_BYTES} vallen_max={VALUE_BYTES}"),
            "get_appnum" => "appnum rc=0 appnum=0".to_owned(),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.ranks),
            "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={}", self.name),
            "put" => format!("put_result {}", self.put(word("key"), word("value"))),
            "get" => match lock(&self.values).get(word("key")) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".to_owned(),
            },
            "barrier_in" => self.wait_for_all().await.map(|()| "barrier_out rc=0".to_owned())?,
            "finalize" => {
                session.needs_finalize = false;
                "finalize_ack rc=0".to_owned()
            }
            "abort" => return Err(Fault::Aborted { code: word("exitcode").parse().unwrap_or(1) }),
            _ => return Err(protocol_fault(&format!("sent a PMI request that is not supported: {request:?}"))),
        })
    }

    fn put(&self, key: &str, value: &str) -> &'static str {
        let mut values = lock(&self.values);
        if !(1..=KEY_BYTES).contains(&key.len()) || value.len() > VALUE_BYTES {
            "rc=-1 msg=bad_length"
        } else if values.len() > KEYS_PER_RANK * self.ranks as usize {
            "rc=-1 msg=too_many_keys"
        } else {
            values.insert(key.to_owned(), value.to_owned());
            "rc=0 msg=success"
        }
    }

    async fn wait_for_all(&self) -> Result<(), Fault> {
        let mut complete_at = 0;
        self.barrier.send_if_modified(|barrier| {
            barrier.arrivals += 1;
            complete_at = barrier.arrivals.next_multiple_of(self.ranks.into());
            barrier.arrivals == complete_at
        });
        let mut barrier = self.barrier.subscribe();
        match barrier.wait_for(|barrier| barrier.arrivals >= complete_at || barrier.is_broken).await {
            Ok(barrier) if barrier.arrivals >= complete_at => Ok(()),
            _ => Err(protocol_fault("waited at a barrier for a rank that had exited")),
        }
    }
}

/// `value` comes last and runs to the end of the line, so it may hold spaces.
fn field<'a>(request: &'a str, key: &str) -> Option<&'a str> {
    let (words, value) = request.split_once(" value=").map_or((request, None), |(words, value)| (words, Some(value)));
    if key == "value" { value } else { words.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')) }
}

fn protocol_fault(problem: &str) -> Fault {
    Fault::Pmi { problem: problem.to_owned() }
}

#[cfg(test)]
#[path = "../../fuzz/pmi.rs"]
mod fuzz;

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn ask(pmi: &Pmi, request: &str) -> Option<Result<String, Fault>> {
        pmi.answer(request, &mut Session::default()).now_or_never()
    }

    #[test]
    fn a_barrier_opens_each_time_that_all_have_arrived_and_fails_once_one_has_left() {
        let pmi = Pmi::new(1, 2);
        for _ in 0..2 {
            let mut first = Box::pin(pmi.wait_for_all());
            assert_eq!(first.as_mut().now_or_never(), None);
            assert_eq!(pmi.wait_for_all().now_or_never(), Some(Ok(())));
            assert_eq!(first.now_or_never(), Some(Ok(())));
        }
        pmi.leave(&Session::default()).unwrap();
        assert!(matches!(pmi.wait_for_all().now_or_never(), Some(Err(Fault::Pmi { .. }))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_comes_back_as_it_was_put(key in "[!-~]{1,64}", value in "( |key=|value=|cmd=abort|[ -~]){0,40}") {
            let pmi = Pmi::new(2, 2);
            ask(&pmi, &format!("cmd=put kvsname=k key={key} value={value}"));
            let reply = ask(&pmi, &format!("cmd=get kvsname=k key={key}"));
            prop_assert_eq!(reply, Some(Ok(format!("get_result rc=0 msg=success value={value}"))));
        }
    }
}
