//! Results as people take them in: words, plots, pages and programs. The command and Python both use it.

#![allow(missing_docs, reason = "this crate serves the command and the bindings alone")]

pub mod findings;
pub mod html;
pub mod logs;
pub mod network;
pub mod numbers;
pub mod plot;
pub mod snippets;
pub mod text;
pub mod words;
