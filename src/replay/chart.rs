//! The geometry of the report's and the dashboard's charts. The template draws them, and so escapes every label.

use std::fmt::Write;

use askama::Template;
use nodetide_planner::with_thousands;

use super::format::{number, time, time_unit};

// The plot's edges within the template's view box, which is 1000 by 250 and stretches to the room it is given.
const RIGHT: f64 = 1000.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 220.0;
const ROUND_SECONDS: [f64; 13] =
    [1.0, 3.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 10_800.0, 43_200.0, 259_200.0, 2_592_000.0];

#[derive(Default, Template)]
#[template(path = "chart.html")]
pub struct Chart {
    pub title: String,
    /// From back to front.
    pub series: Vec<Series>,
    /// Each with a line across the plot.
    pub levels: Vec<Label>,
    pub labels: Vec<Label>,
}

/// A name, a style, and values for equal slices of time. One that is not a number leaves a gap.
pub type Values<'a> = (&'static str, &'static str, &'a [f64]);

pub struct Series {
    pub name: &'static str,
    /// The template's classes: `area` or `line`, and a colour.
    pub style: &'static str,
    pub path: String,
}

pub struct Label {
    pub x: i32,
    pub y: i32,
    pub text: String,
}

impl Label {
    fn percent_across(&self) -> f64 {
        f64::from(self.x) / 10.0
    }

    fn percent_down(&self) -> f64 {
        f64::from(self.y) / 2.5
    }
}

fn label(x: f64, y: f64, text: String) -> Label {
    Label { x: x.round() as i32, y: y.round() as i32, text }
}

/// From zero, with round steps.
struct Axis {
    end: f64,
    step: f64,
}

impl Axis {
    fn ending_at(end: f64) -> Self {
        let end = if end > 0.0 { end } else { 1.0 };
        let magnitude = 10f64.powf((end / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * magnitude * 6.0 >= end).unwrap_or(10.0);
        Self { end, step: step * magnitude }
    }

    fn covering(values: impl Iterator<Item = f64>) -> Self {
        let Self { end, step } = Self::ending_at(values.fold(0.0, f64::max));
        Self { end: (end / step).ceil() * step, step }
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10()).ceil().max(0.0) as usize;
        let values = (0..=(self.end / self.step + 1e-6) as u32).map(|tick| f64::from(tick) * self.step);
        values.map(move |value| (value, number(value, decimals)))
    }

    fn x(&self, value: f64) -> f64 {
        value / self.end * RIGHT
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - value / self.end * (BOTTOM - TOP)
    }
}

impl Chart {
    fn framed(title: &str, up: &Axis) -> Self {
        let levels = up.ticks().map(|(value, text)| label(0.0, up.y(value), text)).collect();
        Self { title: title.into(), levels, ..Self::default() }
    }

    fn label_below(&mut self, x: f64, text: String) {
        self.labels.push(label(x, BOTTOM + 24.0, text));
    }

    /// A logarithmic axis around `seconds`, since a tight cap multiplies waits. Returns what places a time on it.
    fn mark_powers_of_time(&mut self, seconds: Vec<f64>) -> impl Fn(f64) -> f64 + use<> {
        let least = seconds.iter().copied().fold(f64::MAX, f64::min) / 2.0;
        let most = seconds.iter().copied().fold(0.0, f64::max) * 2.0;
        let axis = Axis::ending_at((most / least).ln());
        let across = move |second: f64| axis.x((second.max(1.0) / least).ln());
        for mark in ROUND_SECONDS.into_iter().filter(|mark| (least..=most).contains(mark)) {
            self.label_below(across(mark), time(mark));
        }
        across
    }

    /// Times run from the start.
    pub fn over_time(title: &str, span_s: f64, series: &[Values<'_>]) -> Self {
        Self::stepped(title, span_s, series, |x, text| (x, text))
    }

    /// Times run back from the end.
    pub fn until_now(title: &str, span_s: f64, series: &[Values<'_>]) -> Self {
        Self::stepped(title, span_s, series, |x, text| {
            (RIGHT - x, if x > 0.0 { format!("−{text}") } else { "now".into() })
        })
    }

    fn stepped(title: &str, span_s: f64, series: &[Values<'_>], mark: fn(f64, String) -> (f64, String)) -> Self {
        let values = || series.iter().flat_map(|(.., values)| values.iter().copied());
        let mut up = Axis::covering(values());
        // There is no half of a node.
        if values().all(|value| value.is_nan() || value.fract() == 0.0) {
            up.step = up.step.max(1.0);
        }
        let (unit_s, unit) = time_unit(span_s);
        let mut chart = Self::framed(title, &up);
        let times = Axis::ending_at(span_s / unit_s);
        for (x, text) in times.ticks().map(|(value, text)| mark(times.x(value), format!("{text} {unit}"))) {
            chart.label_below(x, text);
        }
        let drawn = |&(name, style, values): &Values<'_>| Series {
            name,
            style,
            path: stairs(values, &up, style.contains("area")),
        };
        chart.series = series.iter().map(drawn).collect();
        chart
    }

    pub fn bars(title: &str, name: &'static str, bars: &[(&str, usize)]) -> Self {
        let up = Axis::covering(bars.iter().map(|(_, height)| *height as f64).chain([5.0]));
        let across = Axis::ending_at(bars.len() as f64);
        let mut chart = Self::framed(title, &up);
        let mut path = String::new();
        for (place, &(text, height)) in (0..).zip(bars) {
            let [left, middle, right] = [0.12, 0.5, 0.88].map(|share| across.x(f64::from(place) + share));
            let top = up.y(height as f64);
            let _ = write!(path, "M{left:.1} {BOTTOM}V{top:.1}H{right:.1}V{BOTTOM}");
            chart.label_below(middle, text.into());
            chart.labels.extend((height > 0).then(|| label(middle, top - 6.0, with_thousands(height))));
        }
        chart.series.push(Series { name, style: "area used", path });
        chart
    }

    /// Each of `points` is a label, seconds across, and an amount upwards.
    pub fn against_time(title: &str, name: &'static str, points: &[(String, f64, f64)]) -> Self {
        let up = Axis::covering(points.iter().map(|point| point.2));
        let mut chart = Self::framed(title, &up);
        let across = chart.mark_powers_of_time(points.iter().map(|point| point.1.max(1.0)).collect());
        let mut path = String::new();
        let mut placed: Vec<Label> = Vec::new();
        for (text, seconds, amount) in points {
            let (x, y) = (across(*seconds), up.y(*amount));
            let _ = write!(path, "M{x:.1} {y:.1}h0");
            let mut own = label(x, y + 20.0, text.clone());
            while placed.iter().any(|other| other.x.abs_diff(own.x) < 40 && other.y.abs_diff(own.y) < 14) {
                own.y += 14;
            }
            placed.push(own);
        }
        chart.labels.extend(placed);
        chart.series.push(Series { name, style: "dots used", path });
        chart
    }
}

fn stairs(values: &[f64], up: &Axis, is_filled: bool) -> String {
    let across = Axis::ending_at(values.len() as f64);
    let slices: Vec<(f64, f64)> = (0..).map(f64::from).zip(values.iter().copied()).collect();
    let mut path = String::new();
    for run in slices.split(|(_, value)| value.is_nan()).filter(|run| !run.is_empty()) {
        let _ = write!(path, "M{:.1} {:.1}", across.x(run[0].0), if is_filled { BOTTOM } else { up.y(run[0].1) });
        for (slice, value) in run {
            let _ = write!(path, "V{:.1}H{:.1}", up.y(*value), across.x(slice + 1.0));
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
        let chart = Chart::until_now("", 60.0, &[("", "line", &[f64::NAN, 1.0, f64::NAN, 0.0])]);
        assert_eq!(chart.series[0].path, "M250.0 22.0V22.0H500.0M750.0 220.0V220.0H1000.0");
    }
}
