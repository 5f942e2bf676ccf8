//! The geometry of the report's charts. The template draws them, and so escapes every label.

use std::fmt::Write;

use super::format::{count, number, time, time_unit};

// The plot's edges within the template's view box, which is 920 by 250.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 890.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 220.0;
const ROUND_SECONDS: [f64; 13] =
    [1.0, 3.0, 10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 10_800.0, 43_200.0, 259_200.0, 2_592_000.0];

#[derive(Default)]
pub struct Chart {
    pub title: String,
    /// From back to front.
    pub series: Vec<Series>,
    /// Each with a line across the plot.
    pub levels: Vec<Label>,
    pub labels: Vec<Label>,
}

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
        LEFT + value / self.end * (RIGHT - LEFT)
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - value / self.end * (BOTTOM - TOP)
    }
}

impl Chart {
    fn framed(title: &str, up: &Axis) -> Self {
        let levels = up.ticks().map(|(value, text)| label(LEFT - 8.0, up.y(value), text)).collect();
        Self { title: title.into(), levels, ..Self::default() }
    }

    fn label_below(&mut self, x: f64, text: String) {
        self.labels.push(label(x, BOTTOM + 20.0, text));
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

    /// Each of `series` is a name, a style, and values for equal slices of `span_s`.
    pub fn over_time(title: &str, span_s: f64, series: &[(&'static str, &'static str, &[f64])]) -> Self {
        let up = Axis::covering(series.iter().flat_map(|(.., values)| values.iter().copied()));
        let (unit_s, unit) = time_unit(span_s);
        let mut chart = Self::framed(title, &up);
        let times = Axis::ending_at(span_s / unit_s);
        times.ticks().for_each(|(value, text)| chart.label_below(times.x(value), format!("{text} {unit}")));
        for &(name, style, values) in series {
            let across = Axis::ending_at(values.len() as f64);
            let mut path = format!("M{LEFT} {:.1}", if style.contains("area") { BOTTOM } else { up.y(values[0]) });
            for (end, value) in (1..).zip(values) {
                let _ = write!(path, "V{:.1}H{:.1}", up.y(*value), across.x(end.into()));
            }
            path += &if style.contains("area") { format!("V{BOTTOM}") } else { String::new() };
            chart.series.push(Series { name, style, path });
        }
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
            chart.labels.extend((height > 0).then(|| label(middle, top - 6.0, count(height))));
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
