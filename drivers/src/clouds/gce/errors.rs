//! Google's errors, of a request or of an operation, as refusals.

use nodetide_pool::{RefusalKind, Scope};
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
            Some(cause) => {
                let fault = Fault::coded(cause.refusal().or(refusal_by_status(status)), &cause.code, &cause.message);
                cause.explain(fault)
            }
            None => Fault { refusal: refusal_by_status(status), ..Fault::unknown(self.message) },
        }
    }
}

impl Cause {
    fn explain(&self, fault: Fault) -> Fault {
        match fault.refusal {
            Some(RefusalKind::Quota) if self.message.contains("CPUS") => fault.scoped(Scope::Family),
            Some(RefusalKind::Quota) => fault.scoped(Scope::Size),
            Some(RefusalKind::Auth) if self.message.contains("authentication scopes") => {
                fault.scoped(Scope::Cloud).advising("nodetide's own VM needs the access scope cloud-platform")
            }
            _ => fault,
        }
    }

    /// The machine, its GPU or its disk type is not sold in this zone, or the reservation is used up.
    fn is_lacking_in_zone(&self) -> bool {
        let says = |words| self.message.contains(words);
        says("does not exist in zone")
            || (says("not found") && (says("/acceleratorTypes/") || says("/diskTypes/")))
            || (says("eservation") && says("available resources"))
    }

    fn refusal(&self) -> Option<RefusalKind> {
        let code = self.code.replace('_', "").to_lowercase();
        let is_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
        if is_any(&["ratelimitexceeded", "rateexceeded"]) {
            Some(RefusalKind::Throttled)
        } else if is_any(&["quota"]) {
            Some(RefusalKind::Quota)
        } else if is_any(&["exhausted"]) || self.is_lacking_in_zone() {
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
