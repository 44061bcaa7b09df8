//! Opening the doors of a run's network: the proxy, the host's ports, and published ones.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::Arc;

use sbx_enforce::{Network, Plan, Porter};
use sbx_policy::{Origin, Policy};
use sbx_proxy::{AllowList, Config, Door, Proxy};

use crate::Error;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// npm's own settings would otherwise come before the usual variables.
const PROXY_VARIABLES: [&str; 5] =
    ["http_proxy", "https_proxy", "all_proxy", "npm_config_proxy", "npm_config_https_proxy"];

/// Listeners that wait for the proxy's thread.
pub(crate) struct Doors {
    allow: AllowList,
    has_proxy: bool,
    listeners: Vec<(TcpListener, Door)>,
}

impl Doors {
    /// Checks the allow-list. With `always`, there is a proxy even if that is empty. Returns
    /// `None` if the policy has no door.
    pub fn of(policy: &Policy, always: bool) -> Result<Option<Self>, Error> {
        let (wanted, mut allow) = (policy.doors(), AllowList::default());
        for (entry, origin) in &wanted.hosts {
            allow.add(entry).map_err(|problem| invalid(origin.clone(), problem))?;
        }
        if let Some(port) = wanted.ports.iter().find(|port| wanted.published.contains(port)) {
            let problem =
                format!("port {port} cannot lead both out and in; drop it from --allow-port");
            return Err(invalid(Origin::Flag("--publish"), problem));
        }
        let has_proxy = always || !wanted.hosts.is_empty();
        let has_any = has_proxy || !wanted.ports.is_empty() || !wanted.published.is_empty();
        Ok((has_any && policy.setup().network == Network::Off).then_some(Self {
            allow,
            has_proxy,
            listeners: Vec::new(),
        }))
    }

    /// Listens, and tells `plan` where. Without a `porter`, the run is on the host's own loopback.
    pub fn open(
        &mut self,
        policy: &Policy,
        porter: Option<&Arc<Porter>>,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let inside =
            |address| porter.map_or_else(|| TcpListener::bind(address), |it| it.listen(address));
        let unique =
            |ports: &[u16]| ports.iter().copied().collect::<std::collections::BTreeSet<_>>();
        if let Some(porter) = porter.cloned() {
            for port in unique(&policy.doors().ports) {
                self.listen("--allow-port", port, inside, &Door::Outwards(port))?;
            }
            let source = Arc::new(move |address| porter.socket(address));
            for port in unique(&policy.doors().published) {
                self.listen(
                    "--publish",
                    port,
                    TcpListener::bind,
                    &Door::Inwards(port, source.clone()),
                )?;
            }
        }
        if self.has_proxy {
            let listen =
                || inside((LOOPBACK[0], 0).into()).and_then(|it| Ok((it.local_addr()?.port(), it)));
            let (port, listener) = listen().map_err(Error::system("start the proxy"))?;
            self.listeners.push((listener, Door::Proxy));
            plan.brokered.ports.push(port);
            self.announce(port, &mut plan.program.env);
        }
        Ok(())
    }

    /// Starts the thread that serves them, if there are any.
    pub fn serve(self) -> Result<Option<Proxy>, Error> {
        let proxy = (!self.listeners.is_empty())
            .then(|| Proxy::start(Config::new(self.allow), self.listeners));
        proxy.transpose().map_err(Error::system("start the proxy"))
    }

    fn listen(
        &mut self,
        flag: &'static str,
        port: u16,
        bind: impl Fn(std::net::SocketAddr) -> io::Result<TcpListener>,
        door: &Door,
    ) -> Result<(), Error> {
        let [old, new] = LOOPBACK.map(|address| bind((address, port).into()));
        let old = old.map_err(|cause| {
            invalid(
                Origin::Flag(flag),
                format!("cannot listen on port {port}: {cause}; choose another"),
            )
        })?;
        // A host may have no IPv6.
        self.listeners
            .extend([old].into_iter().chain(new).map(|listener| (listener, door.clone())));
        Ok(())
    }

    /// Sets the usual variables. A loopback name means the run's own, unless it is on the list.
    fn announce(&self, port: u16, env: &mut Vec<(OsString, OsString)>) {
        let is_own = |name: &&str| name.parse().is_ok_and(|host| !self.allow.names(&host));
        let own = ["localhost", "127.0.0.1", "::1"]
            .into_iter()
            .filter(is_own)
            .collect::<Vec<_>>()
            .join(",");
        let url = format!("http://127.0.0.1:{port}");
        let proxies = PROXY_VARIABLES.into_iter().map(|name| (name, &*url));
        for (name, value) in proxies.chain([
            ("no_proxy", &*own),
            ("npm_config_noproxy", &own),
            ("NODE_USE_ENV_PROXY", "1"),
        ]) {
            env.retain(|(old, _)| !old.eq_ignore_ascii_case(name));
            let upper =
                (!name.starts_with(['n', 'N']) || name == "no_proxy").then(|| name.to_uppercase());
            env.extend(
                [name.to_owned()].into_iter().chain(upper).map(|name| (name.into(), value.into())),
            );
        }
    }
}

fn invalid(origin: Origin, problem: String) -> Error {
    sbx_policy::Error::Invalid { origin, problem }.into()
}
