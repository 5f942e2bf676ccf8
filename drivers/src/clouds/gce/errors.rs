//! Google's errors, of a request or of an operation, as refusals.

use nodetide_pool::RefusalKind;
use serde::Deserialize;

use crate::clouds::api::{Fault, Reply, refusal_by_status};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Errors {
    message: String,
    errors: Vec<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    /// A request's is a `reason` such as `quotaExceeded`, and an operation's a `code` such as `QUOTA_EXCEEDED`.
    #[serde(alias = "reason")]
    code: String,
    message: String,
}

pub fn read(reply: &Reply) -> Fault {
    #[derive(Deserialize)]
    struct Body {
        error: Errors,
    }
    reply.json::<Body>().map(|body| body.error).unwrap_or_default().fault(reply.status)
}

impl Errors {
    /// A bulk insert gives a general cause first, and the telling one after it.
    pub fn fault(self, status: u16) -> Fault {
        let telling = self.errors.iter().find(|cause| cause.refusal().is_some()).or(self.errors.first());
        match telling {
            Some(cause) => Fault::coded(cause.refusal().or(refusal_by_status(status)), &cause.code, &cause.message),
            None => Fault { refusal: refusal_by_status(status), ..Fault::unknown(self.message) },
        }
    }
}

impl Cause {
    fn refusal(&self) -> Option<RefusalKind> {
        let code = self.code.replace('_', "").to_lowercase();
        let is_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
        if is_any(&["ratelimitexceeded", "rateexceeded"]) {
            Some(RefusalKind::Throttled)
        } else if is_any(&["quota"]) {
            Some(RefusalKind::Quota)
        } else if is_any(&["exhausted"]) || self.message.contains("does not exist in zone") {
            Some(RefusalKind::Capacity)
        } else if is_any(&["permission", "serviceaccountaccessdenied"]) {
            Some(RefusalKind::Auth)
        } else if is_any(&["conditionnotmet"]) {
            Some(RefusalKind::Invalid)
        } else {
            None
        }
    }
}
