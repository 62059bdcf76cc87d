// The helper's calls, as an application's tests use them.

import assert from 'node:assert/strict'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { env } from 'node:process'
import { after, beforeEach, test } from 'node:test'

import couchbase from 'couchbase'
import { SetteeError, start } from 'settee'

// These are for some other server, and the helper must leave them out.
Object.assign(env, { CB_PASSWORD: 'for-production', SETTEE_PASSWORD_FILE: 'absent' })

const settee = await start()
const cluster = await couchbase.connect(settee.connectionString, settee.login)
const items = cluster.bucket('default').defaultCollection()
const refusal = (why) => (error) => error instanceof SetteeError && why.test(error.message)

beforeEach(() => settee.reset())
after(() => cluster.close().then(() => settee.stop()))

test('require gives what import does', () => {
  assert.equal(createRequire(import.meta.url)('settee').start, start)
})

test('a reset undoes items, time, faults and the profile', async () => {
  for (let round = 0; round < 2; round++) {
    assert.ok(Math.abs((await settee.now()) - Date.now()) < 600_000)
    await items.insert('k', 1, { expiry: 3600 })
    assert.deepEqual((await settee.profile()).map(({ mutations }) => mutations), [1])
    await settee.checkpoint()
    assert.ok((await settee.advance(7200)) - Date.now() > 3_600_000)
    assert.equal((await items.exists('k')).exists, false)
    await settee.restore()
    assert.equal((await items.get('k')).content, 1)
    await settee.deleteCheckpoint('default')
    await settee.fault('disconnect')
    await settee.reset()
  }
})

test('a fault is narrowed, counted and cleared', async () => {
  const prefix = 'a&b=é +'
  const { cas } = await items.upsert(prefix, 1)
  const fault = await settee.fault('cas_conflict', { op: ['replace', 'remove'], prefix })
  await items.replace('a', 2, { cas: (await items.upsert('a', 1)).cas })
  await assert.rejects(items.replace(prefix, 2, { cas }), couchbase.CasMismatchError)
  await fault.clear()
  await items.replace(prefix, 2, { cas })
  assert.equal(await fault.hits(), 1)

  await settee.fault('latency', { delayMs: 60_000, count: 1 })
  await assert.rejects(items.upsert('slow', 1, { timeout: 200 }), couchbase.TimeoutError)
})

test('a refusal says why', async () => {
  await assert.rejects(settee.advance(-1), refusal(/0 or more/))
  await assert.rejects(settee.fault('flood'), refusal(/lost_ack/))
  await assert.rejects(settee.fault('disconnect', { key: 'k' }), refusal(/no option key/))
  await assert.rejects(settee.restore('absent'), refusal(/absent/))
  await assert.rejects(start({ bucket: 'shop' }), refusal(/no option bucket/))
  await assert.rejects(start({ seed: 'absent' }), refusal(/did not start.*absent/))
  await assert.rejects(start({ args: ['--help'] }), refusal(/did not start/))
  env.SETTEE_BINARY = 'absent'
  await assert.rejects(start(), refusal(/Cannot run .*absent/)).finally(() => delete env.SETTEE_BINARY)
})

test('a file is ingested, and the SDK reads it', async () => {
  const summary = await settee.run(['ingest'], { input: readFileSync('../readings.csv') })
  assert.equal(JSON.parse(summary).readings, 36)
  const { content } = await cluster.bucket('default').collection('readings').get('reading::SN-001::2026060108')
  assert.deepEqual(content.readings.map(({ temperature }) => temperature), [18.15, 18.61, 19.02, 19.74])
  await assert.rejects(settee.run(['read', 'SN-009']), refusal(/status 1.*SN-009/))
})

test('a second server has its own options and a baseline', async () => {
  const seed = mkdtempSync('seed-')
  writeFileSync(join(seed, 'seeded.json'), '7')
  const other = await start({ buckets: ['shop'], seed, username: 'app', password: '-sécret: 1', args: ['--tls'] })
  const secure = await couchbase.connect(other.connectionString, other.login)
  await secure.bucket('shop').defaultCollection().insert('shared', 1)
  await secure.close()
  await other.setBaseline()
  await other.run(['put', 'shop._default._default', 'own', '1'])
  await other.reset()
  assert.equal(await other.run(['keys', 'shop._default._default']), 'shared\n')
  assert.equal(await other.run(['get', '_default', 'seeded']), '7')
  await Promise.all([other.stop(), other[Symbol.asyncDispose]()])
  assert.ok(!existsSync(other.data))
  await assert.rejects(other.now(), refusal(/has been stopped/))
})
