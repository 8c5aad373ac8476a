//! The least that a gRPC client can be: puts on one connection, with no routing, deadlines or
//! history.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use tokio::net::TcpStream;

const VALUE: [u8; 256] = [b'.'; 256];
const KEYS: u64 = 1000;

#[derive(Clone)]
pub struct Client {
    sender: SendRequest<Bytes>,
    uri: http::Uri,
}

impl Client {
    pub async fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        // With the default window, h2 takes a burst of small replies for a flood.
        let mut builder = h2::client::Builder::new();
        let (sender, connection) =
            builder.initial_connection_window_size(1 << 30).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Self { sender, uri: format!("http://{address}/etcdserverpb.KV/Put").parse()? })
    }

    async fn put(&self, number: u64) -> Result<()> {
        let (mut message, mut body) = (Vec::new(), vec![0]);
        prost::encoding::string::encode(1, &format!("k{}", number % KEYS), &mut message);
        prost::encoding::bytes::encode(2, &VALUE.to_vec(), &mut message);
        body.put_u32(message.len() as u32);
        body.extend(message);
        let head = http::Request::post(&self.uri).header("content-type", "application/grpc");
        let (response, mut request) = self.sender.clone().send_request(head.body(())?, false)?;
        request.send_data(body.into(), true)?;
        let mut reply = response.await?.into_body();
        while let Some(chunk) = reply.data().await {
            reply.flow_control().release_capacity(chunk?.len())?;
        }
        let trailers = reply.trailers().await?.context("etcd refused a put")?;
        ensure!(trailers["grpc-status"] == "0", "a put failed: {trailers:?}");
        Ok(())
    }

    /// The median in milliseconds, from each actual send, of evenly spaced puts.
    pub async fn paced(self, per_second: u32, warmup: Duration, lasting: Duration) -> Result<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        let moments = (0..).map(|number| (number, Duration::from_secs(number) / per_second));
        for (number, due) in moments.take_while(|(_, due)| *due < warmup + lasting) {
            std::thread::sleep(due.saturating_sub(start.elapsed()));
            let sent = Instant::now();
            self.put(number).await?;
            times.extend((due >= warmup).then(|| sent.elapsed()));
        }
        times.sort_unstable();
        Ok(times[times.len() / 2].as_secs_f64() * 1e3)
    }

    /// Puts a second, in a closed loop.
    pub async fn flat_out(
        self,
        in_flight: u64,
        warmup: Duration,
        lasting: Duration,
    ) -> Result<f64> {
        let start = Instant::now();
        let worker = |first| {
            let client = self.clone();
            tokio::spawn(async move {
                let mut counted = 0;
                while start.elapsed() < warmup + lasting {
                    client.put(first + counted).await?;
                    counted += u64::from((warmup..warmup + lasting).contains(&start.elapsed()));
                }
                anyhow::Ok(counted)
            })
        };
        let mut puts = 0;
        for worker in (0..in_flight).map(worker).collect::<Vec<_>>() {
            puts += worker.await??;
        }
        Ok(puts as f64 / lasting.as_secs_f64())
    }
}
