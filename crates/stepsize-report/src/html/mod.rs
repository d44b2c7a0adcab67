//! Results as HTML: the report, and what a notebook shows.

pub mod fitted;
pub mod notebook;
mod parts;
pub mod report;

use crate::plot::{Figure, svg};
use crate::text::escape;

/// Every rule is within the class `stepsize`, so that a notebook around it is left as it is.
const STYLE: &str = include_str!("style.css");

/// The policy lets the page load nothing and run nothing.
const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { margin: 0; padding: 1.25rem 1rem 3rem; }
main { margin: auto; }
h1 { font-size: 1rem; margin: 0; }
header { border-bottom: 1px solid rgb(128 140 160 / .3); margin-bottom: 1.25rem; padding-bottom: .5rem; }
section { break-inside: avoid; }
</style>
"#;

/// A piece of a page. Everything put on it is first escaped.
#[derive(Default)]
struct Html(String);

impl Html {
    /// A whole page that works offline.
    fn page(title: &str, account: &str, sections: impl FnOnce(&mut Self)) -> String {
        let mut html = Self(format!("{HEAD}<style>{STYLE}</style>\n"));
        html.text("title", title);
        html.nest(r#"main class="stepsize""#, |html| {
            html.nest("header", |html| {
                html.text("h1", title);
                html.note(account);
            });
            html.nest(r#"div class="sections""#, sections);
        });
        html.0
    }

    /// A piece for a notebook, which needs nothing else.
    fn fragment(fill: impl FnOnce(&mut Self)) -> String {
        let mut html = Self(format!("<style>{STYLE}</style>"));
        // MathJax leaves these classes alone, so a column named "$a$" stays as it is.
        html.nest(r#"div class="stepsize tex2jax_ignore mathjax_ignore""#, fill);
        html.0
    }

    fn section(&mut self, wide: bool, heading: &str, fill: impl FnOnce(&mut Self)) {
        self.nest(if wide { r#"section class="wide""# } else { "section" }, |html| {
            html.text("h2", heading);
            fill(html);
        });
    }

    /// An element around whatever `fill` adds. `tag` is its name, with any attributes.
    fn nest(&mut self, tag: &'static str, fill: impl FnOnce(&mut Self)) {
        self.0 += &format!("<{tag}>");
        fill(self);
        self.0 += &format!("</{}>\n", tag.split(' ').next().unwrap_or(tag));
    }

    fn text(&mut self, tag: &'static str, text: &str) {
        self.nest(tag, |html| html.0 += &escape(text));
    }

    fn lead(&mut self, text: &str) {
        self.text(r#"p class="lead""#, text);
    }

    fn note(&mut self, text: &str) {
        self.text(r#"p class="note""#, text);
    }

    fn list(&mut self, items: &[String]) {
        self.nest("ul", |html| items.iter().for_each(|item| html.text("li", item)));
    }

    /// Headline figures, each under its name.
    fn tiles<'a>(&mut self, tiles: impl IntoIterator<Item = (&'a str, String)>) {
        self.nest("dl", |html| {
            for (name, value) in tiles {
                html.nest("div", |html| {
                    html.text("dt", name);
                    html.text("dd", &value);
                });
            }
        });
    }

    fn table<Row: IntoIterator<Item = String>>(
        &mut self,
        headings: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) {
        self.nest(r#"div class="table""#, |html| {
            html.nest("table", |html| {
                html.nest("tr", |html| headings.iter().for_each(|heading| html.text("th", heading)));
                for row in rows {
                    html.nest("tr", |html| row.into_iter().for_each(|cell| html.text("td", &cell)));
                }
            });
        });
    }

    /// Something that stays folded away until it is asked for.
    fn folded(&mut self, summary: &str, fill: impl FnOnce(&mut Self)) {
        self.nest("details", |html| {
            html.text("summary", summary);
            fill(html);
        });
    }

    fn code(&mut self, code: &str) {
        self.nest("pre", |html| html.0 += &code.lines().map(escape).collect::<Vec<_>>().join("\n"));
    }

    /// A figure, with fuller names for its axes than a terminal has room for.
    fn figure(&mut self, mut figure: Figure, x: &str, y: &str) {
        (figure.x.label, figure.y.label) = (x.into(), y.into());
        self.nest("figure", |html| html.0 += &svg::inline(&figure, &format!("{y} against {x}")));
    }
}
