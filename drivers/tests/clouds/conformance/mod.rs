//! What the daemon relies on in every cloud driver. `conformance!(ITS_SUBJECT)` runs it all against one. A case that
//! cannot arise in a driver is named after the subject, with the reason, and is then listed as ignored.

pub mod cases;

use std::rc::Rc;

use nodetide_planner::{Name, Size};
use nodetide_pool::{Cloud, RefusalKind, Tags};

/// It lasts until [`Subject::heal`], unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Creates take effect, and their replies never arrive.
    LostCreateReplies,
    /// Instances made from now on are missing from listings and searches. Reading one by its id finds it.
    LaggingListings,
    /// A listing breaks off after its first page, or says that part of the cloud could not be reached.
    PartialListings,
    /// Creates are accepted, and then fail for lack of capacity or quota.
    LateFailures,
    /// Every call is throttled, with a `Retry-After` of at most a second if the cloud sends any.
    Throttling,
    /// Creates are refused at once, in the cloud's own words. `Auth` refuses every call.
    Refusals(RefusalKind),
    /// There is capacity for this many more instances.
    RoomFor(usize),
    /// Once: the tokens given out so far stop working.
    ExpiredTokens,
    /// Every call gets a proxy's HTML page with status 200.
    Garbage,
}

/// A driver and the cloud behind it. Listings have at most 3 instances a page, and rates never hold a test up.
pub trait Subject {
    /// Those that its cloud can give.
    const REFUSALS: &[RefusalKind] =
        &[RefusalKind::Quota, RefusalKind::Capacity, RefusalKind::Invalid, RefusalKind::Auth];

    async fn start() -> Self;

    /// A new one each time, as after a restart.
    fn driver(&self) -> Rc<dyn Cloud>;

    /// With scratch where the cloud attaches disks, and spot where it has that.
    fn size(&self) -> Size;

    fn zone(&self) -> Option<Name>;

    /// Panics if this cannot happen in this cloud.
    fn inject(&self, trouble: Trouble);

    fn heal(&self);

    /// The truth: the ids of all instances that exist, whoever's and in whatever state.
    fn instances(&self) -> Vec<Name>;

    /// The truth: how many disks, interfaces and addresses exist.
    fn attachments(&self) -> usize {
        0
    }

    /// The cloud takes the instance away, with its attachments.
    fn evict(&self, id: &str);

    /// The instance is shut down, and still costs.
    fn stop(&self, _id: &str) {
        panic!("this cloud has no stopped instances");
    }

    /// Leaves a day-old disk that no instance has, tagged as the driver would.
    fn plant_stray(&self, _tags: &Tags) {
        panic!("this cloud has no disks of its own");
    }
}

macro_rules! conformance {
    // `$dollar` lets the inner macro have a parameter of its own.
    (@cases ($dollar:tt) $subject:ty; $($skipped:ident: $why:literal),*; $($case:ident),+) => {
        macro_rules! unless_skipped {
            $(($skipped) => {};)*
            ($dollar name:ident) => {
                #[tokio::test]
                async fn $dollar name() {
                    let subject = <$subject as crate::conformance::Subject>::start();
                    let case = async { crate::conformance::cases::$dollar name(subject.await).await };
                    tokio::task::LocalSet::new().run_until(case).await
                }
            };
        }
        $(unless_skipped!($case);)+

        mod not_applicable {
            $(
                #[test]
                #[ignore = $why]
                fn $skipped() {
                    panic!($why);
                }
            )*
        }
    };
    ($subject:ty $(, $skipped:ident: $why:literal)* $(,)?) => {
        conformance!(@cases ($) $subject; $($skipped: $why),*;
            instances_are_listed_as_created_and_leave_nothing_behind,
            the_same_names_give_the_same_instances,
            a_lost_reply_is_unknown_and_asking_again_makes_no_twin,
            a_look_up_finds_what_a_lagging_listing_lacks,
            a_partial_listing_is_an_error,
            a_late_failure_is_refused_and_leaves_nothing,
            throttling_is_typed_and_never_reads_as_empty,
            refusals_are_typed,
            a_shortage_gives_what_there_is_and_refuses_the_rest,
            nodes_wanted_together_come_all_or_none,
            an_evicted_instance_is_gone_and_can_still_be_destroyed,
            a_stopped_instance_is_listed_and_can_be_destroyed,
            expired_tokens_are_renewed,
            garbage_is_an_error,
            only_our_own_strays_are_swept
        );
    };
}
