//! Rules about acts on other systems that cannot be taken back.

rules! {
    "irreversible-remote" {
        DATABASE "C10.1-drop-database" Ask, "this drops or empties a database or a table", "take a backup first",
            ["psql -c 'DROP TABLE users'", "echo 'delete from a' | mysql", "redis-cli flushall", "rails db:drop"],
            ["psql -c \"select 'drop table a'\"", "mysql -e 'delete from a where id = 1'"];
        INFRASTRUCTURE "C10.2-destroy-infrastructure" Ask, "this destroys infrastructure", "read the plan first",
            ["terraform destroy", "terraform apply -destroy", "pulumi destroy"], ["terraform plan -destroy"];
        CLUSTER "C10.3-delete-from-cluster" Ask, "this deletes a namespace, a volume or a whole workload", "try `--dry-run=client`",
            ["kubectl delete ns prod", "kubectl -n a delete pods --all", "helm uninstall api"], ["kubectl delete pod web-1", "kubectl delete ns a --dry-run=client"];
        CLOUD "C10.4-delete-cloud-resource" Ask, "this deletes a bucket, a machine or another hosted resource", "",
            ["aws s3 rb s3://a", "gcloud projects delete a", "gh repo delete a/b"], ["aws s3 ls", "aws s3 rm s3://a --recursive --dryrun"];
        VOLUMES "C10.5-delete-volumes" Ask, "this deletes containers' stored data", "leave out the volumes",
            ["docker volume prune", "docker compose down -v", "docker system prune -a"], ["docker rm -f web", "docker compose down"];
        PUBLISH "C10.6-publish-package" Ask, "publishing or withdrawing a package cannot be taken back", "try `--dry-run`",
            ["npm publish", "cargo publish", "python -m twine upload dist/*"], ["npm publish --dry-run", "npm run publish-docs"];
    }
}
