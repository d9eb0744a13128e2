//! A page of HTML that needs no other file. Text put into it stays text.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rushlight_train::Staged;

use crate::output::failure;
use crate::terminal::Table;

pub struct Page(String);

impl Page {
    pub fn new(title: &str) -> Self {
        let (title, style) = (escaped(title), include_str!("page.css"));
        Self(format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n"
        ))
    }

    pub fn html(&self) -> &str {
        &self.0
    }

    pub fn heading(&mut self, text: &str) {
        self.0 += &element("h2", text);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.0 += &element("p", text);
    }

    pub fn list(&mut self, items: impl Iterator<Item = String>) {
        self.0 +=
            &format!("<ul>{}</ul>\n", items.map(|item| element("li", &item)).collect::<String>());
    }

    pub fn table(&mut self, Table { header, rows }: &Table) {
        let row = |tag, cells: &[String]| {
            format!(
                "<tr>{}</tr>\n",
                cells.iter().map(|cell| element(tag, cell)).collect::<String>()
            )
        };
        let rows: String = rows.iter().map(|cells| row("td", cells)).collect();
        self.0 += &format!("<table>\n{}{rows}</table>\n", row("th", header));
    }

    /// Side by side, from their SVG.
    pub fn charts(&mut self, charts: impl Iterator<Item = Result<String>>) -> Result<()> {
        self.0 += &format!("<figure>\n{}</figure>\n", charts.collect::<Result<String>>()?);
        Ok(())
    }
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", escaped(text))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A place for a page, known to be writable before the work for it begins.
pub struct PageFile {
    path: PathBuf,
}

impl PageFile {
    pub fn reserve(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "{}: it is a folder", failure(path));
        Staged::new(path).with_context(|| failure(path))?;
        Ok(Self { path: path.to_owned() })
    }

    /// What the path held is kept until the page is whole.
    pub fn save(self, page: &Page) -> Result<()> {
        let staged = Staged::holding(&self.path, page.html().as_bytes());
        staged.and_then(Staged::commit).with_context(|| failure(&self.path))
    }
}
