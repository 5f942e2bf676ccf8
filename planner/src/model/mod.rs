//! The sizing model: it minimises the bill plus the cost of waiting, under the caps, against a forecast of demand.
//!
//! docs/sizing.md has it on one page. Prices here are floats, an hour, since they only rank choices; the caps count
//! exact [`Money`](crate::Money).

mod forecast;
mod scarcity;
mod sizing;
mod spot;
mod waiting;

pub(crate) use self::forecast::{Expected, Forecast};
pub(crate) use self::scarcity::{Peak, Scarcity};
pub(crate) use self::sizing::{Choice, Group, Sizer};
pub(crate) use self::spot::{Holdings, SpotOutlook, on_demand_prices};
pub(crate) use self::waiting::{Burst, Tradeoffs};
