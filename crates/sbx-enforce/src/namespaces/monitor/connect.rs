//! Leading the run's connections to the proxy. Whatever this misses stays in the run's own network.

use linux_raw_sys::general::__NR_connect;
use sbx_plan::redirect::Redirect;

use crate::notify::address::Address;
use crate::notify::caller::Caller;
use crate::notify::redirect;
use crate::notify::reply::{DONE, Reply};
use crate::seccomp::Case;

pub(super) const CALLS: &[Case] = &[(__NR_connect, &[])];

pub(super) fn handle(caller: &Caller, redirect: Redirect) -> Reply {
    if let Ok(Address::Internet(address)) = Address::read(caller, caller.word(1), caller.int(2))
        && Redirect::covers(address)
        && let Ok(socket) = caller.borrow(caller.int(0))
        && redirect::is_tcp(&socket)
    {
        let connect = move || redirect::connect(&socket, redirect, Some(address));
        return Reply::Later(Box::new(move |_| connect().map(|()| DONE)));
    }
    Reply::Proceed
}
