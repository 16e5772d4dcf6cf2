//! CSV for people to open.

/// A cell that a spreadsheet would run as a formula gets a leading apostrophe.
pub fn to_csv(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let as_text =
        |cell: String| if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in [header].into_iter().chain(rows) {
        writer.write_record(row.into_iter().map(as_text)).expect("rows are as long as the header");
    }
    String::from_utf8(writer.into_inner().expect("writing to memory succeeds")).expect("cells are text")
}

#[cfg(test)]
mod tests {
    #[test]
    fn cells_stay_text_in_a_spreadsheet() {
        let rows = ["=cmd()", "\t@x", "a,b"].map(|cell| vec![cell.to_owned()]);
        assert_eq!(super::to_csv(vec!["name".into()], rows.into_iter()), "name\n'=cmd()\n'\t@x\n\"a,b\"\n");
    }
}
