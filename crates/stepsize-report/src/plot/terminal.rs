//! Draws a figure in characters. Curves are Braille dots, and no two parts differ by colour alone.

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::{Band, Figure, Scale, Series, Tone};
use crate::numbers;
use crate::text::harmless;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();

const SHADE: char = '░';
const BRAILLE: u32 = 0x2800;
/// The bit of each dot of a Braille character, by row and column.
const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
/// Markers are at least this many characters apart, so that the curve beneath them shows.
const MARKER_GAP: usize = 4;

/// A tone's colour, and its marker unless it is a line.
fn look(tone: Tone) -> (Style, Option<char>) {
    use AnsiColor::{Blue, Cyan, Green, Magenta, Red, Yellow};
    let numbered = |number: usize| [Cyan, Yellow, Green, Magenta, Blue, Red][number % 6].on_default();
    match tone {
        Tone::Forecast | Tone::Line(0) => (Cyan.on_default(), None),
        Tone::Measured => (Yellow.on_default().bold(), Some('o')),
        Tone::Second => (Magenta.on_default(), Some('+')),
        Tone::Line(number) => (numbered(number), "+x*#%=".chars().cycle().nth(number - 1)),
        Tone::Dots(number) => (numbered(number).bold(), "o□△◇".chars().cycle().nth(number)),
    }
}

struct Canvas {
    cells: Vec<Vec<(char, Style)>>,
    x: Scale,
    y: Scale,
}

impl Canvas {
    /// A point in dots from the top left. One far above the top is brought nearer, and one below
    /// the bottom comes to lie on it.
    fn dot(&self, x: f64, y: f64) -> Option<(f64, f64)> {
        let (across, up) = (self.x.place(x), self.y.place(y));
        // The middles of the outer rows are the ends of the scale, where their labels and marks lie.
        let (width, height) = ((2 * self.cells[0].len() - 1) as f64, (4 * self.cells.len() - 4) as f64);
        (across.is_finite() && !up.is_nan())
            .then(|| (across.clamp(0.0, 1.0) * width, 1.5 + (1.0 - up.clamp(0.0, 10.0)) * height))
    }

    fn cell(&self, x: f64, y: f64) -> Option<(usize, usize)> {
        self.dot(x, y).map(|(across, down)| (across.round() as usize / 2, down.round() as usize / 4))
    }

    fn column(&self, x: f64) -> Option<usize> {
        self.cell(x, f64::INFINITY).map(|cell| cell.0)
    }

    fn row(&self, y: f64) -> Option<usize> {
        let up = self.y.place(y);
        up.is_finite().then(|| ((1.0 - up.clamp(0.0, 1.0)) * (self.cells.len() - 1) as f64).round() as usize)
    }

    fn line(&mut self, from: (f64, f64), to: (f64, f64), style: Style) {
        let steps = (to.0 - from.0).abs().max((to.1 - from.1).abs()).ceil().max(1.0);
        for share in (0..=steps as usize).map(|step| step as f64 / steps) {
            if from.1 + share * (to.1 - from.1) < 0.0 {
                continue;
            }
            let [across, down] =
                [(from.0, to.0), (from.1, to.1)].map(|(a, b)| (a + share * (b - a)).round() as usize);
            let cell = &mut self.cells[down / 4][across / 2];
            let old = u32::from(cell.0).checked_sub(BRAILLE).filter(|&bits| bits < 256).unwrap_or(0);
            *cell = (char::from_u32(BRAILLE | old | DOTS[down % 4][across % 2]).unwrap_or(' '), style);
        }
    }

    fn series(&mut self, series: &Series) {
        let (style, marker) = look(series.tone);
        let Some(marker) = marker else {
            let mut dots: Vec<_> = series.points.iter().filter_map(|&(x, y)| self.dot(x, y)).collect();
            dots.extend(dots.last().copied());
            return dots.windows(2).for_each(|pair| self.line(pair[0], pair[1], style));
        };
        // From the right, since the last point is the one that matters most.
        let (mut free_below, top) = (usize::MAX, self.y);
        for &(x, y) in series.points.iter().rev().filter(|point| top.place(point.1) <= 1.0) {
            if let Some((column, row)) = self.cell(x, y).filter(|cell| cell.0 < free_below) {
                self.cells[row][column] = (marker, style);
                free_below = (column + 1).saturating_sub(MARKER_GAP);
            }
        }
    }

    /// Shades a band where it spans three rows or more, and says whether it does anywhere.
    fn band(&mut self, band: &Band) -> bool {
        let edges = |&(x, low, high): &(f64, f64, f64)| {
            Some((self.column(x)?, self.dot(x, high)?.1, self.dot(x, low)?.1))
        };
        let (edges, mut is_visible): (Vec<_>, _) = (band.points.iter().filter_map(edges).collect(), false);
        for (from, to) in edges.iter().zip(edges.iter().skip(1)) {
            for column in from.0..=to.0 {
                let share = (column - from.0) as f64 / (to.0 - from.0).max(1) as f64;
                let [top, bottom] =
                    [(from.1, to.1), (from.2, to.2)].map(|(a, b)| (a + share * (b - a)).round() as usize / 4);
                if top + 1 < bottom {
                    self.cells[top..=bottom].iter_mut().for_each(|row| row[column] = (SHADE, DIM));
                    is_visible = true;
                }
            }
        }
        is_visible
    }

    /// Draws everything, and returns the legend's entries.
    fn draw(&mut self, figure: &Figure) -> Vec<(String, Style, String)> {
        let mut legend = Vec::new();
        for mark in &figure.marks {
            match (mark.upright, self.column(mark.at), self.row(mark.at)) {
                (true, Some(column), _) => self.cells.iter_mut().for_each(|row| row[column] = ('┊', DIM)),
                (false, _, Some(row)) => self.cells[row].fill(('╌', DIM)),
                _ => continue,
            }
            legend.push((if mark.upright { "┊" } else { "╌╌" }.into(), DIM, mark.label.clone()));
        }
        for band in &figure.bands {
            let is_visible = self.band(band);
            legend.extend(is_visible.then(|| (SHADE.to_string().repeat(2), DIM, band.label.clone())));
        }
        figure.series.iter().for_each(|series| self.series(series));
        let entry = |series: &Series| {
            let (style, marker) = look(series.tone);
            (marker.map_or("⠒⠒".into(), String::from), style, series.label.clone())
        };
        figure.series.iter().map(entry).chain(legend).collect()
    }
}

fn painted(cells: &[(char, Style)]) -> String {
    let used = cells.iter().rposition(|cell| cell.0 != ' ').map_or(0, |last| last + 1);
    let run = |run: &[(char, Style)]| {
        format!("{0}{1}{0:#}", run[0].1, run.iter().map(|cell| cell.0).collect::<String>())
    };
    cells[..used].chunk_by(|a, b| a.1 == b.1).map(run).collect()
}

/// The figure as `rows` lines of plot and its axis, within `width` characters. The labels of y
/// take the first `margin`.
pub fn render(figure: &Figure, margin: usize, width: usize, rows: usize) -> String {
    let Some((x, y)) = figure.scales() else { return String::new() };
    let columns = width - margin - 1;
    let mut canvas = Canvas { cells: vec![vec![(' ', PLAIN); columns]; rows], x, y };
    let legend = canvas.draw(figure);
    let label_width = margin - 1;
    let mut text = format!("{DIM}{:>label_width$}{DIM:#} ", harmless(&figure.y.label));
    let mut used = display_width(&text);
    for (symbol, style, label) in legend.into_iter().filter(|entry| !entry.2.is_empty()) {
        let entry = format!("  {style}{symbol}{style:#} {} ", harmless(&label));
        used += display_width(&entry);
        if used > width {
            text += &format!("\n{:margin$}", "");
            used = margin + display_width(&entry);
        }
        text += &entry;
    }
    text = text.trim_end().to_string() + "\n";
    let y_ticks = y.ticks(rows / 2);
    for (row, cells) in canvas.cells.iter().enumerate() {
        let tick = y_ticks.iter().find(|&&tick| canvas.row(tick) == Some(row));
        let (label, edge) = tick.map_or((String::new(), '│'), |&tick| (numbers::tick(tick), '┤'));
        text += &format!("{DIM}{label:>label_width$} {edge}{DIM:#}{}\n", painted(cells));
    }
    let (mut axis, mut labels) = (vec!['─'; columns], String::new());
    for tick in x.ticks(columns / 11) {
        let (label, Some(column)) = (numbers::tick(tick), canvas.column(tick)) else { continue };
        let start = column.saturating_sub(label.len() / 2).min(columns - label.len());
        if labels.is_empty() || start > labels.len() {
            axis[column] = '┬';
            labels = format!("{labels:start$}{label}");
        }
    }
    let (axis, name) = (String::from_iter(axis), harmless(&figure.x.label));
    text + &format!("{DIM}{:margin$}└{axis}{DIM:#}\n{DIM}{name:>label_width$}  {labels}{DIM:#}\n", "")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plot::Mark;

    fn plain(figure: &Figure) -> String {
        anstream::adapter::strip_str(&render(figure, 6, 31, 4)).to_string()
    }

    #[test]
    fn points_lie_at_their_ticks() {
        let mut figure = Figure::log_log("x", "y");
        figure.add("runs", Tone::Measured, [(0.0, 1e9), (1.0, 1000.0), (10.0, 1.0)]);
        figure.marks.push(Mark { label: "best".into(), at: 1.0, upright: false });
        let text = plain(&figure);
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines[0], "    y   o runs   ╌╌ best");
        assert!(lines[1].ends_with('o') && lines[1].chars().count() == 8, "{text}");
        assert_eq!(lines[4], format!("    1 ┤{}o", "╌".repeat(23)));
        assert_eq!(lines[5], format!("      └┬{}┬", "─".repeat(22)));
    }

    #[test]
    fn flat_empty_and_infinite_curves_are_no_trouble() {
        for (value, lines) in [(5.0, 7), (1e-300, 7), (0.0, 0), (f64::INFINITY, 0)] {
            let mut figure = Figure::log_log("x", "y");
            figure.add("curve", Tone::Forecast, [(1.0, value), (2.0, value)]);
            assert_eq!(plain(&figure).lines().count(), lines);
        }
    }
}
