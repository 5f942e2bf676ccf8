//! A fuzz target for what a rank of an MPI job sends.

use futures_util::FutureExt;
use nodetide_fuzz::fuzz;

use super::{Pmi, Session};

#[test]
fn requests() {
    let talk = "cmd=init pmi_version=1\ncmd=put key=k value=a b\ncmd=barrier_in\ncmd=get key=k\ncmd=abort exitcode=3";
    fuzz(&[talk], |text| {
        let (pmi, mut session) = (Pmi::new(1, 1), Session::default());
        for request in text.split('\n') {
            let reply = pmi.answer(request, &mut session).now_or_never().expect("a lone rank never waits");
            assert!(!reply.is_ok_and(|reply| reply.contains('\n')));
        }
    });
}
