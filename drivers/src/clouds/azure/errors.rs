//! Azure's errors, of a request or of an operation, as refusals.

use nodetide_pool::{RefusalKind, Scope};
use serde::Deserialize;

use crate::clouds::api::{Fault, Reply, refusal_by_status};

const NO_CAPACITY: [&str; 3] = ["SkuNotAvailable", "SubnetIsFull", "VMStartTimedOut"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Problem {
    pub code: String,
    pub message: String,
    pub details: Vec<Problem>,
}

pub fn read(reply: &Reply) -> Fault {
    #[derive(Deserialize)]
    struct Body {
        error: Problem,
    }
    let fault = reply.json::<Body>().map(|body| body.error.fault()).unwrap_or_default();
    // Throttling may come with the same code as a lack of quota.
    let by_status = refusal_by_status(reply.status);
    Fault { refusal: if reply.status == 429 { by_status } else { fault.refusal.or(by_status) }, ..fault }
}

impl Problem {
    pub fn fault(&self) -> Fault {
        let telling =
            std::iter::once(self).chain(&self.details).find(|problem| problem.refusal().is_some()).unwrap_or(self);
        Fault::coded(telling.refusal(), &telling.code, &telling.message).scoped(telling.scope())
    }

    fn scope(&self) -> Option<Scope> {
        let says = |words| self.message.contains(words);
        match self.refusal()? {
            RefusalKind::Quota if says("LowPriorityCores") || says("Total Regional") => Some(Scope::Market),
            RefusalKind::Quota if says("Family") => Some(Scope::Family),
            RefusalKind::Quota => Some(Scope::Size),
            _ => None,
        }
    }

    fn refusal(&self) -> Option<RefusalKind> {
        match self.code.as_str() {
            "OperationNotAllowed" if self.message.to_lowercase().contains("quota") => Some(RefusalKind::Quota),
            code if code.contains("Quota") || code.ends_with("LimitReached") => Some(RefusalKind::Quota),
            code if code.contains("Allocation") || NO_CAPACITY.contains(&code) => Some(RefusalKind::Capacity),
            code if code.ends_with("AuthorizationFailed") => Some(RefusalKind::Auth),
            "OperationNotAllowed"
            | "RequestDisallowedByPolicy"
            | "MissingSubscriptionRegistration"
            | "SpotPriceGreaterThanProvidedMaxPrice" => Some(RefusalKind::Invalid),
            code if code.starts_with("InvalidParameter") || code == "InvalidResourceReference" => {
                Some(RefusalKind::Invalid)
            }
            _ => None,
        }
    }
}
