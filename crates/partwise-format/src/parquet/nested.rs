//! A column as a tree of structs, lists and maps over leaves. Its values are spelled as JSON, and taken apart again.

use std::ops::Range;

use jiter::{Jiter, Peek};
use parquet::basic::{ConvertedType as Converted, Repetition};
use parquet::schema::types::Type;

use super::columns::kind_of;
use super::encode::LeafValues;
use super::kind::LeafKind;
use super::leaf::{Leaf, Spelled};

pub struct FieldNode {
    form: NodeForm,
    is_optional: bool,
    /// An entry whose definition is at least this has a value here.
    definition: i16,
    /// Among those of the whole tree.
    leaves: Range<usize>,
}

enum NodeForm {
    Leaf,
    /// Each field's name as JSON.
    Struct(Vec<(String, FieldNode)>),
    /// `repetition` marks an entry that starts a further item.
    List {
        item: Box<FieldNode>,
        repetition: i16,
    },
    Map {
        key: Box<FieldNode>,
        value: Box<FieldNode>,
        repetition: i16,
    },
}

/// The tree of a column, and the kind of each of its leaves.
pub fn tree(field: &Type) -> (FieldNode, Vec<LeafKind>) {
    let mut kinds = Vec::new();
    (node(field, 0, 0, &mut kinds), kinds)
}

fn repetition_of(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

/// `definition` and `repetition` are those of the field above.
fn node(field: &Type, definition: i16, repetition: i16, kinds: &mut Vec<LeafKind>) -> FieldNode {
    let (first, is_optional) = (kinds.len(), repetition_of(field) == Repetition::OPTIONAL);
    let definition = definition + i16::from(is_optional);
    let form = match repetition_of(field) {
        Repetition::REPEATED => list_of(field, definition, repetition, kinds),
        _ => form(field, definition, repetition, kinds),
    };
    FieldNode { form, is_optional, definition, leaves: first..kinds.len() }
}

/// A list whose items are the repeats of `field`.
fn list_of(field: &Type, definition: i16, repetition: i16, kinds: &mut Vec<LeafKind>) -> NodeForm {
    let (first, definition, repetition) = (kinds.len(), definition + 1, repetition + 1);
    let form = form(field, definition, repetition, kinds);
    let item = FieldNode { form, is_optional: false, definition, leaves: first..kinds.len() };
    NodeForm::List { item: Box::new(item), repetition }
}

fn form(field: &Type, definition: i16, repetition: i16, kinds: &mut Vec<LeafKind>) -> NodeForm {
    if field.is_primitive() {
        kinds.push(kind_of(field));
        return NodeForm::Leaf;
    }
    let marked = field.get_basic_info().converted_type();
    if let [repeated] = field.get_fields()
        && repetition_of(repeated) == Repetition::REPEATED
        && matches!(marked, Converted::LIST | Converted::MAP | Converted::MAP_KEY_VALUE)
    {
        let inner = if repeated.is_group() { repeated.get_fields() } else { &[] };
        let mut within = |field: &Type| Box::new(node(field, definition + 1, repetition + 1, kinds));
        // Older writers repeat the item itself, under these names.
        let is_item = repeated.name() == "array" || repeated.name() == format!("{}_tuple", field.name());
        return match inner {
            [item] if !is_item && repetition_of(item) != Repetition::REPEATED => {
                NodeForm::List { item: within(item), repetition: repetition + 1 }
            }
            [key, value]
                if marked != Converted::LIST && key.is_primitive() && repetition_of(key) == Repetition::REQUIRED =>
            {
                NodeForm::Map { key: within(key), value: within(value), repetition: repetition + 1 }
            }
            _ => list_of(repeated, definition, repetition, kinds),
        };
    }
    let named = |field: &Type| serde_json::Value::from(field.name()).to_string();
    let fields = field.get_fields().iter().map(|field| (named(field), node(field, definition, repetition, kinds)));
    NodeForm::Struct(fields.collect())
}

impl FieldNode {
    #[inline]
    pub fn is_leaf(&self) -> bool {
        matches!(self.form, NodeForm::Leaf)
    }

    /// Spells a whole column's next value, and returns whether it has one.
    pub fn spell_column(&self, leaves: &mut [Leaf], out: &mut Vec<u8>) -> Result<bool, &'static str> {
        match leaves {
            [leaf] if self.is_leaf() => leaf.spell_next(out),
            [] => Ok(false),
            [first, ..] if first.definition() < self.definition => self.pass_nothing(leaves).map(|()| false),
            _ => self.spell(leaves, out).map(|()| true),
        }
    }

    /// Passes the one entry that a null or an empty list has in each leaf.
    fn pass_nothing(&self, leaves: &mut [Leaf]) -> Spelled {
        for leaf in &mut leaves[self.leaves.clone()] {
            if leaf.spell_next(&mut Vec::new())? {
                return Err("a value inside a null");
            }
        }
        Ok(())
    }

    fn spell(&self, leaves: &mut [Leaf], out: &mut Vec<u8>) -> Spelled {
        let first = self.leaves.start;
        if self.leaves.is_empty() || leaves[first].definition() < self.definition {
            out.extend_from_slice(b"null");
            return self.pass_nothing(leaves);
        }
        match &self.form {
            NodeForm::Leaf => spell_leaf(&mut leaves[first], false, out)?,
            NodeForm::Struct(fields) => {
                for (at, (name, field)) in fields.iter().enumerate() {
                    out.push(if at == 0 { b'{' } else { b',' });
                    out.extend_from_slice(name.as_bytes());
                    out.push(b':');
                    field.spell(leaves, out)?;
                }
                out.push(b'}');
            }
            NodeForm::List { item, repetition } => {
                self.spell_items(*b"[]", *repetition, leaves, out, &|leaves, out| item.spell(leaves, out))?;
            }
            NodeForm::Map { value, repetition, .. } => {
                self.spell_items(*b"{}", *repetition, leaves, out, &|leaves, out| {
                    spell_leaf(&mut leaves[first], true, out)?;
                    out.push(b':');
                    value.spell(leaves, out)
                })?;
            }
        }
        Ok(())
    }

    fn spell_items(
        &self,
        [open, close]: [u8; 2],
        repetition: i16,
        leaves: &mut [Leaf],
        out: &mut Vec<u8>,
        spell_item: &dyn Fn(&mut [Leaf], &mut Vec<u8>) -> Spelled,
    ) -> Spelled {
        out.push(open);
        if leaves[self.leaves.start].definition() == self.definition {
            self.pass_nothing(leaves)?;
        } else {
            spell_item(leaves, out)?;
            while leaves[self.leaves.start].repetition() == repetition {
                out.push(b',');
                spell_item(leaves, out)?;
            }
        }
        out.push(close);
        Ok(())
    }

    /// Adds a null, or a nested column's value as [`Self::spell_column`] spelled it. `None` if it does not fit the column.
    pub fn shred_column(&self, spelled: Option<&[u8]>, leaves: &mut [LeafValues]) -> Option<()> {
        match spelled {
            Some(text) => {
                let mut json = Jiter::new(text);
                self.shred(&mut json, 0, leaves)?;
                json.finish().ok()
            }
            None => self.is_optional.then(|| self.push_nothing(self.definition - 1, 0, leaves)),
        }
    }

    fn push_nothing(&self, definition: i16, repetition: i16, leaves: &mut [LeafValues]) {
        for leaf in &mut leaves[self.leaves.clone()] {
            leaf.push_entry(definition, repetition);
        }
    }

    /// `started` is the repetition of the value's first entry in each leaf.
    fn shred(&self, json: &mut Jiter, started: i16, leaves: &mut [LeafValues]) -> Option<()> {
        let (peek, first) = (json.peek().ok()?, self.leaves.start);
        if peek == Peek::Null {
            json.known_null().ok()?;
            return self.is_optional.then(|| self.push_nothing(self.definition - 1, started, leaves));
        }
        let mut next = started;
        match &self.form {
            NodeForm::Leaf if peek == Peek::String => {
                leaves[first].push_spelled(json.known_str().ok()?.as_bytes(), started)
            }
            NodeForm::Leaf => {
                let start = json.current_index();
                json.known_skip(peek).ok()?;
                leaves[first].push_spelled(json.slice_to_current(start), started)
            }
            NodeForm::Struct(fields) => {
                let mut key = json.next_object().ok()?;
                for (name, field) in fields {
                    key.filter(|key| name.contains('\\') || **key == name[1..name.len() - 1])?;
                    field.shred(json, started, leaves)?;
                    key = json.next_key().ok()?;
                }
                key.is_none().then_some(())
            }
            NodeForm::List { item, repetition } => {
                let mut has_more = json.next_array().ok()?.is_some();
                if !has_more {
                    self.push_nothing(self.definition, started, leaves);
                }
                while has_more {
                    item.shred(json, std::mem::replace(&mut next, *repetition), leaves)?;
                    has_more = json.array_step().ok()?.is_some();
                }
                Some(())
            }
            NodeForm::Map { key, value, repetition } => {
                let mut name = json.next_object().ok()?;
                if name.is_none() {
                    self.push_nothing(self.definition, started, leaves);
                }
                while let Some(text) = name {
                    leaves[key.leaves.start].push_spelled(text.as_bytes(), next)?;
                    value.shred(json, std::mem::replace(&mut next, *repetition), leaves)?;
                    name = json.next_key().ok()?;
                }
                Some(())
            }
        }
    }
}

/// Numbers and truth values stand bare, unless they are a map's keys. All else is a string.
fn spell_leaf(leaf: &mut Leaf, is_key: bool, out: &mut Vec<u8>) -> Spelled {
    let start = out.len();
    leaf.spell_next(out)?;
    let is_bare = match leaf.kind {
        LeafKind::Bool | LeafKind::Whole { .. } | LeafKind::Decimal { .. } => true,
        // Not NaN, nor infinite.
        LeafKind::Float | LeafKind::Double => out.last().is_some_and(u8::is_ascii_digit),
        _ => false,
    };
    if is_bare && !is_key {
        return Ok(());
    }
    if out[start..].iter().any(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        let text = out.split_off(start);
        // Writing to a vector cannot fail.
        _ = serde_json::to_writer(out, &String::from_utf8_lossy(&text));
    } else {
        out.insert(start, b'"');
        out.push(b'"');
    }
    Ok(())
}
