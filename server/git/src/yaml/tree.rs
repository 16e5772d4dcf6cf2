//! A file's nodes, each with its place in the text.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use crate::place::Step;

const MOST_DEPTH: usize = 100;

pub struct Node {
    /// In bytes. A block has no brackets, so its span is that of its content.
    pub(super) span: Range<usize>,
    /// Nought where it has none.
    pub(super) anchor: usize,
    pub(super) is_flow: bool,
    pub(super) body: Body,
}

pub(super) enum Body {
    Scalar(String, ScalarStyle),
    Alias,
    /// Keys and values, in turn.
    Mapping(Vec<Node>),
    Sequence(Vec<Node>),
}

#[derive(Default)]
pub struct Stream {
    pub documents: Vec<Node>,
    /// The anchors that an alias names.
    pub(super) aliased: BTreeSet<usize>,
}

impl Stream {
    pub fn parse(text: &str) -> Option<Self> {
        let mark = text.len() - text.trim_start_matches('\u{feff}').len();
        Self::within(text, mark..text.len())
    }

    pub(super) fn within(text: &str, range: Range<usize>) -> Option<Self> {
        let mut stream = Self::default();
        let mut open: Vec<Node> = Vec::new();
        for event in Parser::new_from_str(&text[range.clone()]) {
            let (event, span) = event.ok()?;
            let at = || span.byte_range().map(|span| range.start + span.start..range.start + span.end);
            let node = |anchor, is_flow, body| Some(Node { span: at()?, anchor, is_flow, body });
            let closed = match event {
                Event::Scalar(value, style, anchor, _) => node(anchor, false, Body::Scalar(value.into(), style))?,
                Event::Alias(anchor) => {
                    stream.aliased.insert(anchor);
                    node(0, false, Body::Alias)?
                }
                Event::MappingStart(..) | Event::SequenceStart(..) if open.len() == MOST_DEPTH => return None,
                Event::MappingStart(style, anchor, _) => {
                    open.push(node(anchor, style == StructureStyle::Flow, Body::Mapping(Vec::new()))?);
                    continue;
                }
                Event::SequenceStart(style, anchor, _) => {
                    open.push(node(anchor, style == StructureStyle::Flow, Body::Sequence(Vec::new()))?);
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => open.pop()?.closed(at()?.start)?,
                _ => continue,
            };
            match open.last_mut().map(|parent| &mut parent.body) {
                Some(Body::Mapping(children)) if children.len() % 2 == 1 => {
                    let key_end = children.last()?.span.end;
                    children.push(closed.placed_after_key(text, key_end));
                }
                Some(Body::Mapping(children) | Body::Sequence(children)) => children.push(closed.trimmed(text)),
                _ => stream.documents.push(closed.trimmed(text)),
            }
        }
        Some(stream)
    }
}

impl Node {
    pub(super) fn children(&self) -> &[Node] {
        match &self.body {
            Body::Mapping(children) | Body::Sequence(children) => children,
            Body::Scalar(..) | Body::Alias => &[],
        }
    }

    fn closed(mut self, bracket: usize) -> Option<Self> {
        self.span = match self.is_flow {
            true => self.span.start..bracket + 1,
            false => self.children().first()?.span.start..self.children().last()?.span.end,
        };
        Some(self)
    }

    /// A block scalar's span takes in the white space after it.
    fn trimmed(mut self, text: &str) -> Self {
        self.span.end = self.span.start + text[self.span.clone()].trim_end().len();
        self
    }

    /// A value that is left out stands just after its key's colon.
    fn placed_after_key(mut self, text: &str, key_end: usize) -> Self {
        let is_left_out = matches!(&self.body, Body::Scalar(value, ScalarStyle::Plain)
            if value.is_empty() || (value == "~" && &text[self.span.clone()] != "~"));
        if is_left_out {
            let after_colon = key_end + text[key_end..].find(':').map_or(0, |colon| colon + 1);
            self.span = after_colon..after_colon;
        }
        self.trimmed(text)
    }

    fn text(&self) -> Option<&str> {
        match &self.body {
            Body::Scalar(value, _) => Some(value),
            _ => None,
        }
    }

    /// Null, `{}` or `[]`.
    pub(super) fn is_empty(&self) -> bool {
        match &self.body {
            Body::Scalar(value, ScalarStyle::Plain) => ["", "~", "null"].contains(&value.as_str()),
            Body::Scalar(..) | Body::Alias => false,
            Body::Mapping(children) | Body::Sequence(children) => children.is_empty(),
        }
    }

    fn entry(&self, name: &str) -> Option<(Option<&Node>, &Node)> {
        let Body::Mapping(children) = &self.body else { return None };
        let [key, value] = children.as_chunks().0.iter().rfind(|[key, _]| key.text() == Some(name))?;
        Some((Some(key), value))
    }

    /// With its key, where it has one.
    pub(super) fn child(&self, step: &Step) -> Option<(Option<&Node>, &Node)> {
        match (step, &self.body) {
            (Step::Key(name), _) => self.entry(name),
            (Step::Index(index), Body::Sequence(items)) => Some((None, items.get(*index)?)),
            (Step::Named(name), Body::Sequence(items)) => {
                let is_named = |item: &&Node| item.entry("name").is_some_and(|(_, value)| value.text() == Some(name));
                Some((None, items.iter().find(is_named)?))
            }
            _ => None,
        }
    }

    /// What the text itself says: every scalar is a string, and an alias is null.
    pub fn literal(&self) -> Value {
        match &self.body {
            Body::Scalar(value, _) if !self.is_empty() => value.as_str().into(),
            Body::Scalar(..) | Body::Alias => Value::Null,
            Body::Sequence(items) => items.iter().map(Self::literal).collect(),
            Body::Mapping(children) => {
                let entries = children.as_chunks().0.iter();
                entries.map(|[key, value]| (key.text().unwrap_or_default(), value.literal())).collect()
            }
        }
    }
}
