# frozen_string_literal: true

require 'sidekiq/api'
require 'sidekiq/launcher'

Redis.silence_deprecations = true
Sidekiq.redis = { url: "redis://127.0.0.1:#{ENV.fetch('EBB_PORT')}", size: 10 }

module Jobs
  # Adds to a total, and fails on a negative amount.
  class Add
    include Sidekiq::Worker
    sidekiq_options retry: 0

    def perform(amount)
      raise ArgumentError, 'negative amount' if amount.negative?

      Sidekiq.redis { |redis| redis.incrby('total', amount) }
    end
  end
end

Sidekiq::Client.push_bulk('class' => Jobs::Add, 'args' => (1..100).zip)
Jobs::Add.perform_in(0.2, 1000)
Jobs::Add.perform_async(-1)

launcher = Sidekiq::Launcher.new(Sidekiq.options.merge(queues: ['default'], concurrency: 4))
launcher.run

expected = { total: '6050', dead: 1, scheduled: 0, queued: 0, processes: 1 }
actual = nil
200.times do
  # Sidekiq's own poller would wait some seconds before it first did this.
  Sidekiq::Scheduled::Enq.new.enqueue_jobs
  stats = Sidekiq::Stats.new
  actual = { total: Sidekiq.redis { |redis| redis.get('total') }, dead: stats.dead_size,
             scheduled: stats.scheduled_size, queued: stats.enqueued, processes: stats.processes_size }
  actual == expected ? break : sleep(0.05)
end
launcher.stop
abort "expected #{expected}, got #{actual}" unless actual == expected
