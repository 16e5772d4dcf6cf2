//! Sets or removes one value in a file's text.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::ScalarStyle;

use super::spelling::{block, document, flow, flow_content, is_plain, line_ending};
use super::tree::{Body, Node, Stream};
use crate::place::{Step, skeleton};

/// Adds what is missing on the way to `place`. `None` where that lies under an alias or under an anchor in use, or
/// where the text has another shape.
pub fn set(text: &str, document_index: usize, place: &[Step], value: &Value) -> Option<String> {
    let stream = Stream::parse(text)?;
    match stream.documents.get(document_index).filter(|root| root.is_flow || !root.is_empty()) {
        Some(root) => Splice { text, stream: &stream, value, root }.within((None, root), false, place),
        None => {
            let has_open_line = !text.trim_start_matches('\u{feff}').is_empty() && !text.ends_with('\n');
            let ending = if has_open_line { line_ending(text) } else { "" };
            Some(format!("{text}{ending}{}", document(&skeleton(place, value)?, text)))
        }
    }
}

/// Removes the entry at `place`, and those that it is the only content of.
pub fn remove(text: &str, document_index: usize, place: &[Step]) -> Option<String> {
    let stream = Stream::parse(text)?;
    let root = stream.documents.get(document_index)?;
    let (Step::Key(_), above) = place.split_last()? else { return None };
    let unshared = |node: &&Node| !stream.aliased.contains(&node.anchor);
    let mapping = above.iter().try_fold(root, |node, step| Some(node.child(step)?.1).filter(unshared))?;
    let (key, value) = mapping.child(&place[above.len()])?;
    if mapping.children().len() == 2 && matches!(above.last(), Some(Step::Key(_))) {
        return remove(text, document_index, above);
    }
    Splice { text, stream: &stream, root, value: &Value::Null }.without(mapping, key?.span.start..value.span.end)
}

struct Splice<'a> {
    text: &'a str,
    stream: &'a Stream,
    root: &'a Node,
    value: &'a Value,
}

impl Splice<'_> {
    fn within(&self, (key, node): (Option<&Node>, &Node), in_flow: bool, place: &[Step]) -> Option<String> {
        if self.stream.aliased.contains(&node.anchor) {
            return None;
        }
        let Some((step, rest)) = place.split_first() else { return self.replace(node) };
        if let Some(child) = node.child(step) {
            return self.within(child, node.is_flow, rest);
        }
        match (step, &node.body) {
            (Step::Nested, Body::Scalar(_, ScalarStyle::Literal)) => self.nested(node, rest),
            _ if node.is_empty() => Some(self.fill(key.filter(|_| !in_flow), node, &skeleton(place, self.value)?)),
            (Step::Key(_), Body::Mapping(_)) | (Step::Named(_) | Step::Append, Body::Sequence(_)) => {
                self.extend(node, &skeleton(place, self.value)?)
            }
            _ => None,
        }
    }

    /// The lines of a literal block are YAML as they stand, only further in.
    fn nested(&self, node: &Node, place: &[Step]) -> Option<String> {
        let start = match self.text[node.span.start..].starts_with('|') {
            true => self.line_end(node.span.start),
            false => self.line_start(node.span.start),
        };
        let stream = Stream::within(self.text, start..node.span.end.max(start))?;
        let root = stream.documents.first()?;
        Splice { stream: &stream, root, ..*self }.within((None, root), false, place)
    }

    fn without(&self, mapping: &Node, entry: Range<usize>) -> Option<String> {
        if mapping.is_flow {
            let nodes = mapping.children();
            let next = nodes.iter().map(|node| node.span.start).find(|&start| start > entry.end);
            let previous = nodes.iter().map(|node| node.span.end).rfind(|&end| end < entry.start);
            let range = next.map(|next| entry.start..next).or(previous.map(|previous| previous..entry.end));
            return Some(self.spliced(range.unwrap_or(entry), ""));
        }
        let margin = " ".repeat(self.column(entry.start));
        let start = self.text[..entry.start].strip_suffix(&margin)?.len();
        let end = self.text[entry.end..].find('\n').map_or(self.text.len(), |length| entry.end + length + 1);
        Some(self.spliced(start..end, ""))
    }

    /// Quotes stay, and a number stays a number.
    fn replace(&self, node: &Node) -> Option<String> {
        let new = self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned);
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let spelled = match &node.body {
            Body::Scalar(..) if self.value.is_null() && !node.span.is_empty() => new,
            _ if !is_plain(&new) && !is_number(&new) => return None,
            _ if node.span.is_empty() => format!(" {}", flow(self.value, false)),
            Body::Scalar(_, ScalarStyle::SingleQuoted) => format!("'{new}'"),
            Body::Scalar(_, ScalarStyle::DoubleQuoted) => format!("\"{new}\""),
            Body::Scalar(old, ScalarStyle::Plain) if is_number(old) && is_number(&new) => new,
            Body::Scalar(_, ScalarStyle::Plain) | Body::Alias => flow(self.value, self.is_json()),
            _ => return None,
        };
        Some(self.spliced(node.span.clone(), &spelled))
    }

    /// Gives an empty node its content: as a block where it has a `key` in one.
    fn fill(&self, key: Option<&Node>, node: &Node, content: &Value) -> String {
        let Some(key) = key else {
            let space = if node.span.is_empty() { " " } else { "" };
            return self.spliced(node.span.clone(), &format!("{space}{}", flow(content, self.is_json())));
        };
        let line_end = self.line_end(node.span.end);
        let lines = self.lines(content, self.column(key.span.start) + self.indentation());
        let after_colon = self.text[..node.span.start].trim_end().len();
        self.spliced(after_colon..line_end, &format!("{}{lines}", &self.text[node.span.end..line_end]))
    }

    /// Adds the entries of `content` at the end of a collection.
    fn extend(&self, node: &Node, content: &Value) -> Option<String> {
        let end = node.children().last()?.span.end;
        if node.is_flow {
            return Some(self.spliced(end..end, &format!(", {}", flow_content(content, self.is_json()))));
        }
        let start = match node.body {
            Body::Sequence(_) => self.text[..node.span.start].rfind('-')?,
            _ => node.span.start,
        };
        let line_end = self.line_end(end);
        Some(self.spliced(line_end..line_end, &self.lines(content, self.column(start))))
    }

    /// Each with a line ending before it.
    fn lines(&self, content: &Value, column: usize) -> String {
        let margin = format!("{}{:column$}", line_ending(self.text), "");
        margin.clone() + &block(content, self.indentation()).join(&margin)
    }

    /// How far the document sets a mapping in from its key.
    fn indentation(&self) -> usize {
        let is_block_mapping = |node: &&Node| !node.is_flow && matches!(node.body, Body::Mapping(_));
        let inner = self.root.children().iter().find(is_block_mapping).filter(|_| is_block_mapping(&self.root));
        let step = inner.map(|inner| self.column(inner.span.start).saturating_sub(self.column(self.root.span.start)));
        step.unwrap_or(2).max(2)
    }

    fn is_json(&self) -> bool {
        let first = self.root.children().first();
        self.root.is_flow && first.is_some_and(|key| matches!(key.body, Body::Scalar(_, ScalarStyle::DoubleQuoted)))
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, offset: usize) -> usize {
        self.text[offset..].find(['\r', '\n']).map_or(self.text.len(), |length| offset + length)
    }

    fn column(&self, offset: usize) -> usize {
        self.text[self.line_start(offset)..offset].trim_start_matches('\u{feff}').chars().count()
    }

    fn spliced(&self, range: Range<usize>, new: &str) -> String {
        [&self.text[..range.start], new, &self.text[range.end..]].concat()
    }
}
