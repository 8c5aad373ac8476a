fn main() -> std::process::ExitCode {
    quorumbox::cli::main()
}
