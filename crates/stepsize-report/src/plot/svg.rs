//! Draws a figure as SVG. It is narrow enough to read on a phone, its text takes the colour of the
//! page around it, and no two parts differ by colour alone.

use textwrap::core::display_width;

use super::{Axis, Band, Figure, Mark, Scale, Series, Tone};
use crate::numbers;
use crate::text::escape;

const WIDTH: f64 = 420.0;
const PLOT_HEIGHT: f64 = 210.0;
/// Room for the labels beside and below the plot, and around the data within it.
const LEFT: f64 = 66.0;
const RIGHT: f64 = 4.0;
const BELOW: f64 = 42.0;
const PADDING: f64 = 10.0;
const PLOT_WIDTH: f64 = WIDTH - LEFT - RIGHT;
const LINE_HEIGHT: f64 = 18.0;
/// A generous mean width of a character.
const CHARACTER: f64 = 7.4;

/// Each has a contrast of at least 3 on white and on near black.
const COLOURS: [&str; 6] = ["#2b7fd9", "#d9730d", "#1f9d6b", "#c555b5", "#8b8b1e", "#e0524d"];
const DASHES: [&str; 6] = ["none", "7 3", "2 3", "9 3 2 3", "4 4", "13 3"];
/// Markers, as paths from their middle.
const SHAPES: [&str; 6] = [
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-3-3h6v6h-6z",
    "m0-4 4 7h-8z",
    "m0-4 4 4-4 4-4-4z",
    "m-3-3 6 6m0-6-6 6",
    "m-4 0h8m-4-4v8",
];
const MARK_DASHES: [&str; 3] = ["5 4", "1.5 3", "10 3 2 3"];

/// A file has no page to take its colours from.
const OWN_COLOURS: &str = "<style>:root{color:#1f2328;background:#fff}\
@media(prefers-color-scheme:dark){:root{color:#e6edf3;background:#0d1117}}</style>";

type Point = (f64, f64);

/// One part of a figure: its label, its path, and the attributes that give it its look.
struct Part<'a> {
    label: &'a str,
    path: String,
    /// The path of its sample in the legend, from the sample's middle.
    sample: &'static str,
    look: String,
}

const LINE_SAMPLE: &str = "m-11 0h22";

/// A path through the points, broken wherever one is missing.
fn line(points: impl Iterator<Item = Option<Point>>) -> String {
    let (mut path, mut previous) = (String::new(), None::<Point>);
    for point in points {
        match (point, previous) {
            (Some((x, y)), Some((from_x, from_y))) if (x - from_x).hypot(y - from_y) < 0.5 => continue,
            (Some((x, y)), from) => {
                path += &format!("{}{x:.1} {y:.1}", if from.is_some() { 'L' } else { 'M' })
            }
            (None, _) => {}
        }
        previous = point;
    }
    path
}

/// The plot's area, in pixels from its top left.
struct Frame {
    x: Scale,
    y: Scale,
}

impl Frame {
    fn across(&self, x: f64) -> f64 {
        PADDING + self.x.place(x) * (PLOT_WIDTH - 2.0 * PADDING)
    }

    /// Values far off the scale come to lie just outside the plot.
    fn down(&self, y: f64) -> f64 {
        PADDING + (1.0 - self.y.place(y).clamp(-1.0, 2.0)) * (PLOT_HEIGHT - 2.0 * PADDING)
    }

    fn point(&self, x: f64, y: f64) -> Option<Point> {
        Some((self.across(x), self.down(y))).filter(|point| point.0.is_finite() && point.1.is_finite())
    }

    fn series<'a>(&self, series: &'a Series) -> Part<'a> {
        let (number, joined) = match series.tone {
            Tone::Forecast => (0, true),
            Tone::Second => (2, true),
            Tone::Line(number) => (number, true),
            Tone::Measured => (1, false),
            Tone::Dots(number) => (number, false),
        };
        let [colour, dashes, shape] = [COLOURS, DASHES, SHAPES].map(|list| list[number % list.len()]);
        let (label, points) = (&series.label, series.points.iter().map(|&(x, y)| self.point(x, y)));
        if joined && series.points.len() > 1 {
            let look = format!(r#"stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#);
            return Part { label, path: line(points), sample: LINE_SAMPLE, look };
        }
        let path = points.flatten().map(|(x, y)| format!("M{x:.1} {y:.1}{shape}")).collect();
        Part { label, path, sample: shape, look: format!(r#"stroke="{colour}" stroke-width="1.5""#) }
    }

    fn band<'a>(&self, band: &'a Band) -> Part<'a> {
        let low = band.points.iter().map(|&(x, low, _)| self.point(x, low));
        let high = band.points.iter().rev().map(|&(x, _, high)| self.point(x, high));
        let look = format!(r#"fill="{}" fill-opacity=".25""#, COLOURS[1]);
        let path = line(low.chain(high).filter(Option::is_some));
        Part { label: &band.label, path, sample: "m-11-5h22v10h-22z", look }
    }

    fn mark<'a>(&self, number: usize, mark: &'a Mark) -> Part<'a> {
        let (across, down) = (self.across(mark.at), self.down(mark.at));
        let (ends, sample) = match mark.upright {
            true => ([(across, 0.0), (across, PLOT_HEIGHT)], "m0-8v16"),
            false => ([(0.0, down), (PLOT_WIDTH, down)], LINE_SAMPLE),
        };
        let path = line(ends.into_iter().map(|end| (end.0 + end.1).is_finite().then_some(end)));
        let dashes = MARK_DASHES[number % MARK_DASHES.len()];
        let look = format!(r#"stroke="currentColor" stroke-opacity=".7" stroke-dasharray="{dashes}""#);
        Part { label: &mark.label, path, sample, look }
    }

    /// As many ticks as have room for their labels.
    fn x_ticks(&self) -> Vec<f64> {
        let apart = |pair: &[f64]| {
            let characters: usize = pair.iter().map(|&tick| numbers::tick(tick).len()).sum();
            self.across(pair[1]) - self.across(pair[0]) > 0.5 * CHARACTER * (characters + 2) as f64
        };
        (2..=7)
            .rev()
            .map(|most| self.x.ticks(most))
            .find(|ticks| ticks.windows(2).all(apart))
            .unwrap_or_default()
    }

    /// The border, the grid, and the labels of the ticks and the axes.
    fn axes(&self, figure: &Figure) -> String {
        let (mut grid, mut labels) = (String::new(), String::new());
        for tick in self.x_ticks() {
            let across = self.across(tick);
            grid += &format!("M{across:.1} 0v{PLOT_HEIGHT}");
            let (down, label) = (PLOT_HEIGHT + 16.0, numbers::tick(tick));
            let across = across.min(PLOT_WIDTH + RIGHT - 0.5 * CHARACTER * label.len() as f64);
            labels += &format!(r#"<text x="{across:.1}" y="{down}">{label}</text>"#);
        }
        for tick in self.y.ticks(7) {
            let down = self.down(tick);
            grid += &format!("M0 {down:.1}h{PLOT_WIDTH}");
            let (down, label) = (down + 4.0, numbers::tick(tick));
            labels += &format!(r#"<text x="-5" y="{down:.1}" text-anchor="end">{label}</text>"#);
        }
        let name = |axis: &Axis| escape(&axis.label) + if axis.log { " (log)" } else { "" };
        format!(
            r#"<path d="{grid}" stroke="currentColor" stroke-opacity=".1"/>
<rect width="{PLOT_WIDTH}" height="{PLOT_HEIGHT}" fill="none" stroke="currentColor" stroke-opacity=".35"/>
<g text-anchor="middle"><g font-size="12" fill-opacity=".75">{labels}</g>
<text x="{}" y="{}">{}</text><text transform="translate({} {})rotate(-90)">{}</text></g>"#,
            0.5 * PLOT_WIDTH,
            PLOT_HEIGHT + BELOW - 6.0,
            name(&figure.x),
            13.0 - LEFT,
            0.5 * PLOT_HEIGHT,
            name(&figure.y),
        )
    }
}

/// The legend, from `top` down, and where it ends.
fn legend(parts: &[Part], top: f64) -> (String, f64) {
    let (mut text, mut left, mut down) = (String::new(), PADDING, top + 0.5 * LINE_HEIGHT);
    for Part { label, sample, look, .. } in parts.iter().filter(|part| !part.label.is_empty()) {
        let width = 28.0 + CHARACTER * display_width(label) as f64;
        if left > PADDING && left + width > WIDTH {
            (left, down) = (PADDING, down + LINE_HEIGHT);
        }
        text += &format!(
            r#"<g fill="none"><path d="M{:.0} {down}{sample}" {look}/></g><text x="{:.0}" y="{}">{}</text>"#,
            left + 11.0,
            left + 28.0,
            down + 4.0,
            escape(label)
        );
        left += width + 12.0;
    }
    (text, down + 0.5 * LINE_HEIGHT + 4.0)
}

/// `heading` is drawn in the room above `top`.
fn render(figure: &Figure, title: &str, heading: &str, top: f64) -> String {
    let (mut body, mut height) = (String::new(), top);
    if let Some((x, y)) = figure.scales() {
        let frame = Frame { x, y };
        let series = figure.series.iter().map(|series| frame.series(series));
        let marks = figure.marks.iter().enumerate().map(|(number, mark)| frame.mark(number, mark));
        let mut parts: Vec<Part> =
            series.chain(figure.bands.iter().map(|band| frame.band(band))).chain(marks).collect();
        parts.retain(|part| !part.path.is_empty());
        // Bands, which have a fill, lie beneath the rest.
        let (bands, rest): (Vec<&Part>, Vec<&Part>) =
            parts.iter().partition(|part| part.look.starts_with("fill"));
        let paths: String = bands
            .into_iter()
            .chain(rest)
            .map(|Part { path, look, .. }| format!("<path d=\"{path}\" {look}/>\n"))
            .collect();
        let (legend, bottom) = legend(&parts, top + PLOT_HEIGHT + BELOW + 2.0);
        // An inner <svg> clips what it holds, and needs no id that another figure on the page might share.
        body = format!(
            r#"<g transform="translate({LEFT} {top})">{}
<svg width="{PLOT_WIDTH}" height="{PLOT_HEIGHT}" fill="none" stroke-linejoin="round">
{paths}</svg></g>
{legend}"#,
            frame.axes(figure)
        );
        height = bottom;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" aria-label="{}" font-family="system-ui,sans-serif" font-size="13" fill="currentColor">
{heading}{body}
</svg>
"#,
        escape(title)
    )
}

/// The figure as an element of a page. `title` describes it to those who cannot see it.
pub fn inline(figure: &Figure, title: &str) -> String {
    render(figure, title, "", 4.0)
}

/// The figure as a file, under its title.
pub fn file(figure: &Figure, title: &str) -> String {
    let heading =
        format!(r#"{OWN_COLOURS}<text x="{PADDING}" y="18" font-weight="600">{}</text>"#, escape(title));
    render(figure, title, &heading, 28.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_runs_from_tick_to_tick_and_breaks_where_it_has_no_place() {
        let mut figure = Figure::log_log("x", "y");
        figure.add(
            "curve",
            Tone::Forecast,
            [(0.0, 5.0), (1.0, 100.0), (10.0, 10.0), (30.0, f64::NAN), (100.0, 1.0)],
        );
        let svg = inline(&figure, "");
        assert!(svg.contains(r#"d="M10.0 10.0L175.0 105.0M340.0 200.0""#), "{svg}");
        assert!(svg.contains(r#"<text x="175.0" y="226">10</text>"#), "{svg}");
    }

    #[test]
    fn odd_values_and_labels_leave_the_picture_whole() {
        for value in [5.0, 1e-300, 0.0, -1.0, f64::INFINITY, f64::NAN] {
            let mut figure = Figure::log_log("<x>", "y");
            figure.add("<b>", Tone::Measured, [(1.0, value), (2.0, value)]);
            figure.bands.push(Band { label: "<b>".into(), points: vec![(1.0, value, f64::INFINITY)] });
            figure.marks.push(Mark { label: "<b>".into(), at: value, upright: true });
            let svg = file(&figure, "\"<b>");
            assert!(["NaN", "inf", "<b>", "<x>"].iter().all(|text| !svg.contains(text)), "{svg}");
        }
    }
}
