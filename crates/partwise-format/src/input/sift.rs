//! Takes out of a scanned block the rows that a job must not see: blank rows, repeats of the header, and rows of the
//! wrong width.

use partwise_store::encoding::BOM;

use super::{Block, Layout, ReadOptions, Row, same_name};

pub fn sift(block: &mut Block, options: &ReadOptions) {
    let layout = block.layout.clone();
    // Parquet has no blank lines and no second header: a row of nulls is a row.
    if layout.names_columns() {
        return;
    }
    if block.rows.iter().all(|&row| is_plainly_data(block, row, &layout)) {
        return;
    }
    let mut rows = std::mem::take(&mut block.rows);
    rows.retain_mut(|row| is_plainly_data(block, *row, &layout) || keep(block, row, &layout, options));
    block.rows = rows;
}

#[inline(always)]
fn is_plainly_data(block: &Block, row: Row, layout: &Layout) -> bool {
    let first = if block.quoted { block.starts[row.first as usize] } else { row.start } as usize;
    let lead = block.bytes[first + usize::from(block.quoted && block.bytes[first] == b'"')];
    (*layout.widths.start() <= row.width())
        & (row.width() <= *layout.widths.end())
        & !layout.suspect_leads.0[usize::from(lead)]
}

/// The first bytes of rows that need a closer look; all others are known to be data at a glance.
#[derive(Clone, Debug)]
pub struct SuspectLeads([bool; 256]);

impl Default for SuspectLeads {
    fn default() -> Self {
        Self([true; 256])
    }
}

impl SuspectLeads {
    pub fn new(delimiter: super::Delimiter, first_name: Option<&str>) -> Self {
        let is_blank = |byte: u8| byte.is_ascii_whitespace() || byte == b'"' || delimiter.matches(byte);
        let mut leads = std::array::from_fn(|byte| is_blank(byte as u8) || byte as u8 == BOM[0]);
        for name in first_name.into_iter().flat_map(|name| [name.to_lowercase(), name.to_uppercase()]) {
            name.bytes().take(1).for_each(|byte| leads[usize::from(byte)] = true);
        }
        Self(leads)
    }
}

fn keep(block: &mut Block, row: &mut Row, layout: &Layout, options: &ReadOptions) -> bool {
    // Files joined with `cat` keep their byte order marks.
    if block.bytes[row.span()].starts_with(BOM) {
        let mut fields = super::split::Fields::default();
        fields.split(&block.bytes[row.span()][BOM.len()..], layout.dialect);
        if fields.flaw.is_none() {
            (row.first, row.width) = (block.starts.len() as u32, fields.width() as u32);
            fields.iter().for_each(|field| block.push_field(field));
            block.end_fields();
        }
    }
    let (row, width) = (*row, row.width());
    let spells = |slot: isize, name: &str| {
        block.field(row, slot).is_some_and(|field| same_name(&String::from_utf8_lossy(&block.bytes[field]), name))
    };
    let is_header = |names: &[String]| width == names.len() && (0..).zip(names).all(|(slot, name)| spells(slot, name));
    if block.fields(row).all(|field| field.trim_ascii().is_empty()) || is_header(&layout.names) {
        block.skipped += 1;
        return false;
    }
    let fields = |count: usize| format!("{count} field{}", if count == 1 { "" } else { "s" });
    let reason = if options.given_names.len() > 1 && options.given_names.iter().all(|(name, slot)| spells(*slot, name))
    {
        "the row holds the names of the columns; to skip a header, pass --header".into()
    } else if layout.widths.contains(&width) {
        return true;
    } else if layout.widths.end() != &usize::MAX && width != layout.width {
        let first = if layout.names.is_empty() { "first row" } else { "header" };
        format!("the row has {} and the {first} has {}; to allow that, pass --ragged", fields(width), layout.width)
    } else {
        let needed = layout.widths.start();
        format!(
            "the row has {} and the job needs {needed}; check -d, or pass --ragged to read missing fields as null",
            fields(width)
        )
    };
    block.reject(row, partwise_base::Error::failed(reason));
    false
}
