//! EC2's error codes, as refusals. The status alone misleads: a lack of capacity is a 500, yet certain.

use nodetide_pool::RefusalKind::{self, Auth, Capacity, Invalid, Quota, Throttled};
use nodetide_pool::Scope;
use serde::Deserialize;

use crate::clouds::api::{Fault, Reply};
use crate::wording::fit_to_show;

/// What an account that has never used spot gets.
const NO_SPOT_ROLE: &str = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "Errors")]
    inner: Option<Errors>,
    #[serde(rename = "Error", default)]
    errors: Vec<Coded>,
}

#[derive(Deserialize)]
struct Errors {
    #[serde(rename = "Error", default)]
    errors: Vec<Coded>,
}

/// The aliases are the Pricing API's.
#[derive(Deserialize)]
struct Coded {
    #[serde(rename = "Code", alias = "__type")]
    code: String,
    #[serde(rename = "Message", alias = "message", default)]
    message: String,
}

pub fn read(reply: &Reply) -> Fault {
    let as_xml = || {
        let envelope: Envelope = quick_xml::de::from_reader(&reply.body[..]).ok()?;
        envelope.inner.map_or(envelope.errors, |inner| inner.errors).into_iter().next()
    };
    let Some(Coded { code, message }) = as_xml().or_else(|| reply.json().ok()) else {
        let refusal = match reply.status {
            401 | 403 => Some(Auth),
            429 => Some(Throttled),
            _ => None,
        };
        return Fault { refusal, ..Fault::unknown("without an error of AWS's") };
    };
    let code = code.rsplit('#').next().unwrap_or_default();
    let fault = Fault::coded(kind(code, &message, reply.status), code, message).scoped(scope(code));
    match code {
        NO_SPOT_ROLE => fault.advising("run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"),
        "SpotMaxPriceTooLow" => fault.advising("raise the size's price, or run nodetide catalog again"),
        _ => fault,
    }
}

fn scope(code: &str) -> Option<Scope> {
    match code {
        "AuthFailure" | "Blocked" | "PendingVerification" | "RequestExpired" | "ExpiredToken" => Some(Scope::Cloud),
        NO_SPOT_ROLE => Some(Scope::Market),
        "VcpuLimitExceeded" | "MaxSpotInstanceCountExceeded" => Some(Scope::Family),
        _ if code.starts_with("InvalidAMIID") || code.ends_with("LimitExceeded") => Some(Scope::Size),
        _ => None,
    }
}

fn kind(code: &str, message: &str, status: u16) -> Option<RefusalKind> {
    match code {
        "RequestLimitExceeded" | "RequestResourceCountExceeded" | "Throttling" | "ThrottlingException" => {
            Some(Throttled)
        }
        // An earlier request with this token has had its effect.
        "IdempotentParameterMismatch" | "IdempotentInstanceTerminated" | "RequestTimeout" => None,
        "AuthFailure" | "Blocked" | "OptInRequired" | "PendingVerification" | "RequestExpired" => Some(Auth),
        "ExpiredToken" | "ExpiredTokenException" | "UnrecognizedClientException" | "AccessDeniedException" => {
            Some(Auth)
        }
        "UnfulfillableCapacity" | "Unsupported" | "InsufficientFreeAddressesInSubnet" => Some(Capacity),
        // The group lives in another zone, or the reservation is full.
        "InvalidPlacementGroup.InUse" | "ReservationCapacityExceeded" => Some(Capacity),
        "InvalidParameterValue" if message.contains("free addresses") => Some(Capacity),
        "TagLimitExceeded" | NO_SPOT_ROLE => Some(Invalid),
        _ if code.starts_with("Insufficient") && code.ends_with("Capacity") => Some(Capacity),
        _ if code.ends_with("LimitExceeded") || code.ends_with("CountExceeded") => Some(Quota),
        _ if matches!(status, 401 | 403) => Some(Auth),
        _ => (400..500).contains(&status).then_some(Invalid),
    }
}

/// Why an instance ended before it ran, from its `stateReason`.
pub fn late_failure(code: &str, message: &str) -> Fault {
    let (kind, scope) = match code.split_once('.') {
        Some(("Client", limit)) if limit.ends_with("LimitExceeded") => (Quota, Scope::Size),
        Some(("Client", _)) => (Invalid, Scope::Size),
        _ => (Capacity, Scope::Zone),
    };
    let why = fit_to_show(if message.is_empty() { code } else { message }, &[]);
    Fault::refused(kind, format_args!("it ended before it ran: {why}")).scoped(scope)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn fault(status: u16, body: &str) -> Fault {
        read(&Reply { status, headers: Default::default(), body: body.into() })
    }

    #[test]
    fn the_code_decides_before_the_status() {
        for (status, code, expected) in [
            (503, "RequestLimitExceeded", Some(Throttled)),
            (500, "InsufficientInstanceCapacity", Some(Capacity)),
            (400, "InsufficientFreeAddressesInSubnet", Some(Capacity)),
            (400, "VcpuLimitExceeded", Some(Quota)),
            (400, "MaxSpotInstanceCountExceeded", Some(Quota)),
            (400, "InvalidAMIID.NotFound", Some(Invalid)),
            (403, "UnauthorizedOperation", Some(Auth)),
            (400, "RequestExpired", Some(Auth)),
            (400, "IdempotentParameterMismatch", None),
            (500, "InternalError", None),
            (503, "Unavailable", None),
        ] {
            let body = format!(
                "<Response><Errors><Error><Code>{code}</Code><Message>a &amp; b</Message></Error></Errors></Response>"
            );
            assert_eq!(fault(status, &body).scoped(None), Fault::coded(expected, code, "a & b"));
        }
        let json = r#"{"__type": "com.amazon.coral#ThrottlingException", "message": "slow"}"#;
        assert_eq!(fault(400, json), Fault::coded(Some(Throttled), "ThrottlingException", "slow"));
    }

    #[test]
    fn a_bottomless_reply_is_unknown() {
        assert_eq!(fault(400, &"<Errors>".repeat(50_000)).refusal, None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_proxys_page_leaves_the_outcome_unknown(status in 404u16..600, body in "(<html>|</html>|<Error>|<Errors>|[ -~]){0,12}") {
            prop_assert_eq!(fault(status, &body).refusal, (status == 429).then_some(Throttled));
        }
    }
}
