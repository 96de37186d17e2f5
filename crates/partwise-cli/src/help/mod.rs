//! The manual page, made from the same text as `--help`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::commands::{Cli, expression_help};

/// One page for all commands. `run` has the options of them all, so they are listed once, as its.
pub fn write_man_page(out: &mut Vec<u8>) -> io::Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let page = Man::new(cli.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    for command in cli.get_subcommands() {
        let [about, examples] =
            [command.get_about(), command.get_before_help()].map(|text| text.map(ToString::to_string));
        let text = format!("{}.\n\n{}", about.unwrap_or_default(), examples.unwrap_or_default());
        write_verbatim(&format!("partwise {}", command.get_name()), &text, out)?;
    }
    cli.find_subcommand("run").map_or(Ok(()), |run| Man::new(run.clone()).render_options_section(out))?;
    write_verbatim("EXPRESSIONS", &expression_help(), out)?;
    write_verbatim(
        "EXIT STATUS",
        "0 done; 1 the job failed; 2 the command or an expression is wrong; 130 interrupted.",
        out,
    )
}

fn write_verbatim(heading: &str, text: &str, out: &mut impl Write) -> io::Result<()> {
    Roff::new()
        .control("SH", [heading])
        .control("nf", [])
        .text([roman(text.trim_end())])
        .control("fi", [])
        .to_writer(out)
}
