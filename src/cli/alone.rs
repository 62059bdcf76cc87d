//! Stands for `sharing` and `signals` on systems without Unix sockets, where commands take turns.

pub mod sharing {
    use std::ffi::OsString;
    use std::io;
    use std::path::Path;

    use settee::series::Prepared;
    use settee::{Durability, Store};

    use crate::cli::arguments::Login;
    use crate::cli::folder::Answer;
    use crate::cli::{Context, Files, Messages, Output, Result, Status};

    pub fn knock(_: &Path) -> Answer {
        Answer::Silence
    }

    pub enum Owner {}

    impl Owner {
        pub fn run(self, _: (Vec<OsString>, Login), _: Files, _: &mut Context) -> Result<Status> {
            match self {}
        }

        pub fn open_series(&mut self, _: &str) -> io::Result<Result<(), String>> {
            match *self {}
        }

        pub fn append(&mut self, _: &Prepared) -> io::Result<Result<u64, String>> {
            match *self {}
        }
    }

    pub struct Host;

    impl Host {
        pub fn start(_: &Store, _: Durability) -> Self {
            Self
        }

        pub fn serve_now(&self) {}

        pub fn see_guests_off(&self, _: &mut Output, _: &Messages) -> Result<()> {
            Ok(())
        }
    }
}

pub mod signals {
    pub fn divert(_: Option<crate::cli::Interrupt>) {}
}
