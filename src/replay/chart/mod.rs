//! The geometry of the report's and the dashboard's charts. The template draws them, and so escapes every label.

mod axis;

use std::fmt::Write;

use askama::Template;

use super::format::{number, time};
use axis::Axis;
pub use axis::TimeAxis;

// The plot's edges within the template's view box, which is 1000 by 250 and stretches to the room it is given.
const RIGHT: f64 = 1000.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 220.0;
/// What a letter of a label takes of the view box on a phone.
const LETTER: (f64, f64) = (22.0, 14.0);
const ROUND_SECONDS: [f64; 13] =
    [1.0, 3.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 10_800.0, 43_200.0, 259_200.0, 2_592_000.0];

#[derive(Default, Template)]
#[template(path = "chart.html")]
pub struct Chart {
    title: String,
    /// From back to front.
    series: Vec<Series>,
    /// Each with a line across the plot.
    levels: Vec<Label>,
    labels: Vec<Label>,
    /// The values in each equal slice of the plot, shown under the pointer.
    tips: Vec<String>,
    /// What the axes measure, upwards and across, where the title does not say.
    axes: Option<[&'static str; 2]>,
}

/// A name, a style, and values for equal slices of time. One that is not a number leaves a gap.
pub type Values<'a> = (&'static str, &'static str, &'a [f64]);

/// A label, seconds across, and an amount upwards.
pub type Point = (String, f64, f64);

struct Series {
    name: String,
    /// The template's classes: `area`, `line` or `dots`, and a colour.
    style: &'static str,
    path: String,
}

struct Label {
    x: f64,
    y: f64,
    text: String,
    /// A narrow screen has no room for it.
    is_minor: bool,
}

impl Label {
    fn new(x: f64, y: f64, text: String) -> Self {
        Self { x: x.round(), y: y.round(), text, is_minor: false }
    }

    fn percent_across(&self) -> f64 {
        self.x / 10.0
    }

    fn percent_down(&self) -> f64 {
        self.y / 2.5
    }

    fn overlaps(&self, other: &Self) -> bool {
        let letters = (self.text.chars().count() + other.text.chars().count() + 2) as f64;
        (self.x - other.x).abs() < letters * LETTER.0 / 2.0 && (self.y - other.y).abs() < LETTER.1
    }
}

fn height(share: f64) -> f64 {
    BOTTOM - share * (BOTTOM - TOP)
}

impl Chart {
    fn framed(title: &str, up: &Axis, ticks: Vec<(f64, String)>) -> Self {
        let levels = up.ticks().map(|(share, text)| Label::new(0.0, height(share), text)).collect();
        let mut labels: Vec<Label> = Vec::new();
        for (share, text) in ticks {
            let label = Label::new(share * RIGHT, BOTTOM + 24.0, text);
            let is_minor = labels.iter().any(|other| !other.is_minor && other.overlaps(&label));
            labels.push(Label { is_minor, ..label });
        }
        Self { title: title.into(), levels, labels, ..Self::default() }
    }

    pub fn over_time(title: &str, times: &TimeAxis, series: &[Values<'_>]) -> Self {
        let values = || series.iter().flat_map(|(.., values)| values.iter().copied());
        let mut up = Axis::covering(values());
        let is_whole = values().all(|value| value.is_nan() || value.fract() == 0.0);
        // There is no half of a node.
        if is_whole {
            up.step = up.step.max(1.0);
        }
        let amount =
            |value: f64| if value.is_nan() { "unknown".into() } else { number(value, if is_whole { 0 } else { 2 }) };
        let drawn = |&(name, style, values): &Values<'_>| Series {
            name: match values {
                [level] => format!("{name} {}", amount(*level)),
                _ => format!("{name}, up to {}", amount(values.iter().copied().fold(f64::NAN, f64::max))),
            },
            style,
            path: stairs(values, &up, style.contains("area")),
        };
        let slices = series.first().map_or(0, |(.., values)| values.len());
        let tip = |slice: usize| {
            let known = series.iter().filter(|(.., values)| values.len() == slices && !values[slice].is_nan());
            let parts: Vec<_> = known.map(|(name, _, values)| format!("{name} {}", amount(values[slice]))).collect();
            let when = times.slice(slice as f64 / slices as f64..(slice + 1) as f64 / slices as f64);
            format!("{when}: {}", if parts.is_empty() { "unknown".into() } else { parts.join(", ") })
        };
        let (series, tips) = (series.iter().map(drawn).collect(), (0..slices).map(tip).collect());
        Self { series, tips, ..Self::framed(title, &up, times.ticks()) }
    }

    /// Groups of points, each with a name and a style. Time is on a log scale, since a tight cap multiplies waits.
    pub fn against_time(title: &str, axes: [&'static str; 2], groups: &[(&str, &'static str, Vec<Point>)]) -> Self {
        let points = || groups.iter().flat_map(|(.., points)| points);
        let up = Axis::covering(points().map(|point| point.2));
        let least = points().map(|point| point.1.max(1.0)).fold(f64::MAX, f64::min) / 2.0;
        let most = points().map(|point| point.1).fold(1.0, f64::max) * 2.0;
        let across = |second: f64| (second.max(1.0) / least).ln() / (most / least).ln();
        let marks = ROUND_SECONDS.into_iter().filter(|mark| (least..=most).contains(mark));
        let mut chart = Self::framed(title, &up, marks.map(|mark| (across(mark), time(mark))).collect());
        let spot = |(_, seconds, amount): &Point| (across(*seconds) * RIGHT, height(amount / up.end));
        let mut taken: Vec<Label> = points().map(spot).map(|(x, y)| Label::new(x, y + 4.0, String::new())).collect();
        for (name, style, points) in groups.iter().filter(|(.., points)| !points.is_empty()) {
            let mut path = String::new();
            for point in points {
                let (x, y) = spot(point);
                let _ = write!(path, "M{x:.1} {y:.1}h0");
                let half = (point.0.len() as f64 * LETTER.0 / 3.0).min(RIGHT / 2.0);
                let x = x.clamp(half, RIGHT - half);
                let mut places =
                    [-11.0, 20.0, 35.0, 50.0].into_iter().map(|down| Label::new(x, y + down, point.0.clone()));
                let is_free = |own: &Label| own.y < BOTTOM + 8.0 && !taken.iter().any(|other| other.overlaps(own));
                let label = places.find(is_free);
                taken.extend(label);
            }
            chart.series.push(Series { name: (*name).into(), style, path });
        }
        chart.labels.extend(taken.into_iter().filter(|label| !label.text.is_empty()));
        Self { axes: Some(axes), ..chart }
    }

    /// Each tip, after its left edge and its width in percent.
    fn placed_tips(&self) -> impl Iterator<Item = (String, String, &str)> {
        let percent = |slices: usize| format!("{:.2}", slices as f64 * 100.0 / self.tips.len() as f64);
        self.tips.iter().enumerate().map(move |(slice, tip)| (percent(slice), percent(1), tip.as_str()))
    }
}

fn stairs(values: &[f64], up: &Axis, is_filled: bool) -> String {
    let (x, y) = (|slice: f64| slice / values.len() as f64 * RIGHT, |value: f64| height(value / up.end));
    let slices: Vec<(f64, f64)> = (0..).map(f64::from).zip(values.iter().copied()).collect();
    let mut path = String::new();
    for run in slices.split(|(_, value)| value.is_nan()).filter(|run| !run.is_empty()) {
        let _ = write!(path, "M{:.1} {:.1}", x(run[0].0), if is_filled { BOTTOM } else { y(run[0].1) });
        for (slice, value) in run {
            let _ = write!(path, "V{:.1}H{:.1}", y(*value), x(slice + 1.0));
        }
        path.extend(is_filled.then(|| format!("V{BOTTOM}")));
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_known_is_a_gap_and_not_zero() {
        let chart =
            Chart::over_time("", &TimeAxis::UntilNow(60.0), &[("busy", "line", &[f64::NAN, 1.0, f64::NAN, 0.0])]);
        assert_eq!(chart.series[0].path, "M250.0 22.0V22.0H500.0M750.0 220.0V220.0H1000.0");
        assert_eq!(chart.tips[..2], ["60 s ago: unknown", "45 s ago: busy 1"]);
    }
}
