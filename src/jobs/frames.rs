//! What a job prints and how it ends, as one stream of bytes: a kind byte, a big-endian `u32` length, and the payload.

use anyhow::{Result, bail};

const HEAD_BYTES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Output(Vec<u8>),
    Error(Vec<u8>),
    /// A message from nodetide about the job.
    Note(String),
    /// Every stream ends with this or with `Broken`, so that a client notices one that was cut off.
    End {
        exit_code: u8,
    },
    Broken(String),
}

impl Frame {
    pub fn encode(&self, into: &mut Vec<u8>) {
        let (kind, payload) = match self {
            Self::Output(bytes) => (1, bytes.as_slice()),
            Self::Error(bytes) => (2, bytes.as_slice()),
            Self::Note(text) => (3, text.as_bytes()),
            Self::End { exit_code } => (4, std::slice::from_ref(exit_code)),
            Self::Broken(text) => (5, text.as_bytes()),
        };
        into.push(kind);
        into.extend((payload.len() as u32).to_be_bytes());
        into.extend(payload);
    }

    /// Takes the first frame off `received`, if it is whole.
    pub fn decode(received: &mut Vec<u8>) -> Result<Option<Self>> {
        let Some((&[kind, length @ ..], rest)) = received.split_first_chunk::<HEAD_BYTES>() else { return Ok(None) };
        let Some(payload) = rest.get(..u32::from_be_bytes(length) as usize) else { return Ok(None) };
        let frame = match (kind, payload) {
            (1, _) => Self::Output(payload.to_vec()),
            (2, _) => Self::Error(payload.to_vec()),
            (3, _) => Self::Note(String::from_utf8_lossy(payload).into_owned()),
            (4, &[exit_code]) => Self::End { exit_code },
            (5, _) => Self::Broken(String::from_utf8_lossy(payload).into_owned()),
            _ => {
                bail!("cannot read the daemon's reply. Check that it runs the same version of nodetide as this command")
            }
        };
        received.drain(..HEAD_BYTES + payload.len());
        Ok(Some(frame))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn frame() -> impl Strategy<Value = Frame> {
        prop_oneof![
            vec(any::<u8>(), 0..300).prop_map(Frame::Output),
            vec(any::<u8>(), 0..9).prop_map(Frame::Error),
            ".{0,9}".prop_map(Frame::Note),
            ".{0,9}".prop_map(Frame::Broken),
            any::<u8>().prop_map(|exit_code| Frame::End { exit_code }),
        ]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn frames_come_back_however_the_stream_is_cut(frames in vec(frame(), 0..6), cut in 1..400usize) {
            let (mut stream, mut received, mut decoded) = (Vec::new(), Vec::new(), Vec::new());
            frames.iter().for_each(|frame| frame.encode(&mut stream));
            for chunk in stream.chunks(cut) {
                received.extend(chunk);
                decoded.extend(std::iter::from_fn(|| Frame::decode(&mut received).unwrap()));
            }
            prop_assert_eq!((decoded, received), (frames, vec![]));
        }
    }
}
