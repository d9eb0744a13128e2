//! The `rushlight` command.

fn main() -> std::process::ExitCode {
    rushlight_cli::main()
}
