//! Points the linker and the loader at the libraries that `run` installed.

fn main() {
    println!("cargo::rerun-if-env-changed=PEERS_LIB_DIR");
    if let Ok(dir) = std::env::var("PEERS_LIB_DIR") {
        println!("cargo::rustc-link-search=native={dir}");
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
}
